# CVF-SID on its own network. Only the paper profile has the paper's sizes and optimiser.
paper: CVF-SID (Neshatavar et al., 2022)
protocol: cvf_sid
baseline: cvf_s
profiles:
  smoke:
    backbone: {class: dncnn, width: 8, depth: 3}
  quick:
    backbone: {class: dncnn, width: 16, depth: 8}
    train: {steps: 600, lr: 2e-3}
  paper:
    backbone: {class: dncnn}
    train: {steps: 100000, batch: 64, crop: 40, optimizer: adam, lr: 1e-4}
    objective_defaults: {cvf_sid: {width: 64, init: xavier}}
methods:
  noisy: {label: Noisy input, floor: noisy}
  gaussian_blur: {label: Gaussian blur, floor: gaussian_blur}
