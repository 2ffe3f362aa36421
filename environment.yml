# In this folder: conda env create -f environment.yml && conda activate kgaa
name: kgaa
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  - pip:
      - --editable .
