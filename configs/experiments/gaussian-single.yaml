include: gaussian-setup
title: Gaussian noise, with a network trained on each noisy test clip alone
rows: [set8_sigma30]
profiles:
  quick:
    subset: {clips: 12, frames: 24, size: null}
    train: {steps: 800}
    methods: # on a CPU with bf16, these budgets give UDVD as much time as the others
      blind_spot: {budget: 0.9}
      posterior: {budget: 0.85}
conditions:
  sigma30: &one_sigma {external: {train_sigma: 30}}
  set8_sigma30:
    <<: *one_sigma
    literature:
      UDVD, on each test clip:
        source: the evaluation notebook of github.com/sreyas-mohan/udvd
        sequences: {rafting: 30.80}
        trained_on_test: true
methods:
  noisy: {label: Noisy input, floor: noisy}
  blind_spot: {label: "UDVD, blind-spot", objective: blind_spot, backbone: udvd, data: each_test_clip}
  posterior: {label: "UDVD, posterior mean", objective: posterior, backbone: udvd, data: each_test_clip}
  recorruption: {label: Recorruption, objective: &plain {class: recorruption, weighted: false}, data: each_test_clip}
  recorruption_train: {label: "Recorruption, on the training set", objective: *plain}
  supervised: {label: "Supervised, on the training set", objective: supervised}
  starter: {label: Starter weights, checkpoint: starter}
  adapted: # with the settings of `denoise --adapt`
    label: Starter weights, then recorruption
    objective: {class: recorruption, weighted: false, alpha: 0.4}
    weights: starter
    data: each_test_clip
    lr: 5e-4
    budget: 0.25
