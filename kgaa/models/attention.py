"""Knowledge-guided attention (paper, section 3.4)."""

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention


class Rectifier(nn.Module):
    """R = f_KG(o): an LSTM reads the zero-padded context vectors and gives one matrix for each video.

    R has the width of one head and is shared by the heads. It starts as the identity, where the model
    is plain FUTR, and it is the identity for a video with no active node.
    """

    def __init__(self, context_width: int, hidden_width: int, head_width: int) -> None:
        super().__init__()
        self.head_width = head_width
        self.lstm = nn.LSTM(context_width, hidden_width, batch_first=True)
        self.to_matrix = nn.Linear(hidden_width, head_width**2)
        nn.init.zeros_(self.to_matrix.weight)
        nn.init.zeros_(self.to_matrix.bias)

    def forward(self, vectors: Tensor, counts: Tensor) -> Tensor:
        """(B, nodes, width) and each video's number of nodes, to (B, head width, head width)."""
        states, _ = self.lstm(vectors)
        # The state after a video's own last node, so that the batch's padding changes nothing.
        last = states[torch.arange(len(states), device=states.device), counts - 1]
        change = (self.to_matrix(last) * (counts > 0)[:, None]).unflatten(1, (self.head_width, -1))
        return torch.eye(self.head_width, device=change.device) + change


class KnowledgeGuidedAttention(nn.Module):
    """Equation 3: softmax(Q R K^T / sqrt(d_k)) V, in every head."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))

    def forward(self, asking: Tensor, memory: Tensor, r: Tensor | None, valid: Tensor | None) -> Tensor:
        """``valid`` (B, T) marks the rows of ``memory`` that are not padding. Without R this is FUTR's."""
        q, k = self._queries_and_keys(asking, memory, r)
        mask = None if valid is None else valid[:, None, None]
        attended = scaled_dot_product_attention(q, k, self._by_head(self.value(memory)), mask)
        return self.out(attended.transpose(1, 2).flatten(2))

    def weights(self, asking: Tensor, memory: Tensor, r: Tensor | None) -> Tensor:
        """(B, asking, memory) the softmax, which the fused kernel never shows, averaged over the heads."""
        q, k = self._queries_and_keys(asking, memory, r)
        return (q @ k.mT / q.shape[-1] ** 0.5).softmax(-1).mean(1)

    def _queries_and_keys(self, asking: Tensor, memory: Tensor, r: Tensor | None) -> tuple[Tensor, Tensor]:
        q, k = self._by_head(self.query(asking)), self._by_head(self.key(memory))
        return q if r is None else q @ r[:, None], k  # (Q R) K^T = Q R K^T

    def _by_head(self, x: Tensor) -> Tensor:
        return x.unflatten(-1, (self.heads, -1)).transpose(1, 2)
