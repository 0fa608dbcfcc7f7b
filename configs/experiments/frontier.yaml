include: [exp1, exp2]
title: "Beyond the paper: self-supervision against the gold standard"
baseline: gold
cost_plot: true
methods:
  cvf_sid: null
  # The newer objectives weigh pixels by their noise. This shows what that does for supervision.
  gold_weighted: {label: Gold standard with weights, objective: {class: supervised, norm: weighted}}
  recorruption: {label: Recorruption, objective: recorruption}
  posterior: {label: Posterior mean, objective: posterior}
  centre_blind: {label: Centre-blind, objective: centre_blind}
  student:
    label: Student of recorruption
    teacher: recorruption
    objective: {class: supervised, norm: weighted}
    backbone: {class: plain_unet, width: 24}
    budget: 5 # its steps are cheap: these take about as long as another column's pretraining and fine-tuning
