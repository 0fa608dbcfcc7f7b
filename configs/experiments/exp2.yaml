include: raw-methods
title: "Experiment II: static scenes with real noise"
profiles:
  quick: # at so little noise, the paper's network is too unsteady in a short training
    conditions:
      exp2: {backbone_defaults: {udvd: {residual: true, block: 32}}, pretrain_rates: {udvd: 8e-3}}
conditions:
  exp2:
    label: Exp II
    camera: {class: sidd_static, camera: GP, iso: 800}
    synthetic: reds
    assumptions: [which SIDD instances train and test, the training settings]
    rates: # the best on validation data under quick; the paper profile sets its own
      gold: 3e-3
      noise_ablation: 3e-3
      supervised: 1e-3
      supervised_blind: 3e-3
      mf2f: 3e-3
      blind_spot: 3e-3
      cvf_sid: 1e-4
    published:
      gold: [50.03, 0.9913]
      noise_ablation: [50.03, 0.9913]
      supervised: [47.22, 0.9847]
      supervised_blind: [46.55, 0.9938]
      mf2f: [47.42, 0.9849]
      blind_spot: [48.71, 0.9965]
