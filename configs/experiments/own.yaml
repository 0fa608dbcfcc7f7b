include: raw-methods
title: The paper's comparison on your own footage
paper: ""
profile: quick
protocol: held_out_delivered # these checkpoints are for `denoise`
roots: {reds: null} # the generated sample, unless roots.reds names a download
profiles:
  quick:
    subset: {clips: 12, frames: 12, size: 768}
    conditions:
      own: {backbone_defaults: {udvd: {residual: true, block: 32}}, pretrain_rates: {udvd: 8e-3}} # as in Experiment II
methods:
  gold: {only_with_truth: true} # as with camera=paired
  noise_ablation: {only_with_truth: true}
  starter: {label: Starter weights, checkpoint: starter}
conditions:
  own:
    label: Own footage
    camera: folder
    synthetic: reds
    rates: {gold: 3e-3, noise_ablation: 3e-3, supervised_blind: 3e-3, blind_spot: 3e-3, cvf_sid: 1e-4} # as in Experiment II
