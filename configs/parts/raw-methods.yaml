# The columns of every raw experiment.
paper: Self-supervision versus synthetic datasets (Dewil et al., 2022)
backbone: {class: udvd, width: 0.25}
methods:
  noisy: {label: Noisy input, floor: noisy}
  temporal_mean: {label: Five-frame mean, floor: temporal_mean}
  gold: {label: Gold standard, objective: supervised, in_paper: true}
  noise_ablation: {label: Noise ablation, objective: supervised, data: renoised, in_paper: true}
  supervised: {label: Model-supervised, objective: supervised, data: synthetic, in_paper: true}
  supervised_blind:
    {label: Model-supervised blind-spot, objective: supervised, data: synthetic, blind: true, in_paper: true}
  mf2f: {label: MF2F, objective: mf2f, in_paper: true}
  blind_spot: {label: Self-supervised blind-spot, objective: blind_spot, in_paper: true}
  cvf_sid: {label: CVF-SID, objective: cvf_sid}
