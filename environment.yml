# The pins of the Python tools are in settings.ini. For a GPU, replace pytorch-cpu with pytorch-gpu.
name: dgr
channels: [conda-forge]
dependencies:
  - python=3.11
  - pytorch-cpu
  - torchvision
  - quarto
  - make
  - pip
  - pip:
      - -e .[dev]
