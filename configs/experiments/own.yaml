include: raw-methods
title: The paper's comparison on your own footage
paper: ""
profile: quick
protocol: held_out
roots: {reds: null} # the generated sample, unless roots.reds names a download
profiles:
  quick:
    subset: {clips: 12, frames: 12, size: 768}
    conditions:
      own: {backbone_defaults: {udvd: {residual: true, block: 32}}, pretrain_rates: {udvd: 8e-3}} # as in Experiment II
methods:
  gold: null # it needs ground truth,
  noise_ablation: null # and so does this
  starter: {label: Starter weights, checkpoint: starter}
conditions:
  own:
    label: Own footage
    camera: folder
    synthetic: reds
    rates: {supervised_blind: 3e-3, blind_spot: 3e-3, cvf_sid: 1e-4} # as in Experiment II
