include: raw-methods
title: "Experiment III: trained on CRVD outdoor, scored on CRVD indoor"
rows: [iso3200, iso12800]
profiles:
  quick:
    train: {pretrain_steps: 400, steps: 120} # each ISO trains everything anew
    conditions:
      iso1600: &residual {backbone_defaults: {udvd: {residual: true, block: 32}}, pretrain_rates: {udvd: 8e-3}} # as in Experiment II
      iso3200: *residual
      iso6400: *residual
      iso12800: *residual
      iso25600: *residual
conditions:
  iso1600: &crvd
    label: ISO 1600
    camera: {class: crvd, iso: 1600}
    synthetic: reds
    assumptions: [which indoor scenes and noise realisation are scored, the training settings]
    rates: {cvf_sid: 1e-4} # it drifts towards the identity
    skip: [gold, noise_ablation, supervised_blind] # the first two need outdoor ground truth
  iso3200:
    <<: *crvd
    label: ISO 3200
    camera: {class: crvd, iso: 3200}
    published_camera: {source: &rvdd "RVDD, Dewil et al., 2023", a: 8.0034, b: -2043.51, percentiles: [266, 3610]}
    published: {supervised: [42.10, 0.9865], mf2f: [43.63, 0.9875], blind_spot: [41.79, 0.9840]}
  iso6400: {<<: *crvd, label: ISO 6400, camera: {class: crvd, iso: 6400}}
  iso12800:
    <<: *crvd
    label: ISO 12800
    camera: {class: crvd, iso: 12800}
    published_camera: {source: *rvdd, a: 28.3015, b: -6307.62, percentiles: [268, 4075]}
    published: {supervised: [35.91, 0.9681], mf2f: [38.80, 0.9711], blind_spot: [37.93, 0.9688]}
  iso25600: {<<: *crvd, label: ISO 25600, camera: {class: crvd, iso: 25600}}
