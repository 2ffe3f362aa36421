version: 1
objects:
  cup: {aliases: [mug], prompt: tea cup}
  water: {affordances: [pourable]}
affordances:
  pourable: {tools: [cup]}
actions:
  take_cup: {objects: [cup]}
  pour_water: {tools: [cup], objects: [water]}
