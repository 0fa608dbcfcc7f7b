include: cvf-setup
title: "CVF-SID's Tables 3 and 4: loss terms, augmentations and gamma"
methods:
  con: {label: con, objective: {class: cvf_sid, terms: [con], augmentations: none}, in_paper: true}
  id: {label: con + id, objective: {class: cvf_sid, terms: [con, id], augmentations: none}, in_paper: true}
  zero:
    {label: con + id + zero, objective: {class: cvf_sid, terms: [con, id, zero], augmentations: none}, in_paper: true}
  reg: {label: con + id + zero + reg, objective: {class: cvf_sid, augmentations: none}, in_paper: true}
  set_a: {label: With set A, objective: {class: cvf_sid, augmentations: A}, in_paper: true}
  cvf_s: {label: With sets A and B, objective: cvf_sid, in_paper: true}
  gamma_025: {label: Gamma 0.25, objective: {class: cvf_sid, gamma: 0.25}, in_paper: true}
  gamma_050: {label: Gamma 0.5, objective: {class: cvf_sid, gamma: 0.5}, in_paper: true}
  gamma_150: {label: Gamma 1.5, objective: {class: cvf_sid, gamma: 1.5}, in_paper: true}
conditions:
  sidd_validation:
    label: SIDD validation
    camera: {class: sidd_blocks, part: validation}
    train_on: test
    published:
      con: [33.10, 0.923]
      id: [34.24, 0.942]
      zero: [34.29, 0.940]
      reg: [34.43, 0.942]
      set_a: [34.48, 0.943]
      cvf_s: [34.67, 0.943]
      gamma_025: [34.45, 0.942]
      gamma_050: [34.46, 0.942]
      gamma_150: [34.66, 0.943]
