include: cvf-setup
title: "CVF-SID's Tables 1 and 2: sRGB pictures"
methods:
  cvf_t: {label: CVF-SID (T), objective: cvf_sid, data: external, in_paper: true}
  cvf_s: {label: CVF-SID (S), objective: cvf_sid, in_paper: true}
  cvf_s2: {label: CVF-SID (S²), objective: cvf_sid, after: cvf_s, in_paper: true}
conditions:
  sidd_validation:
    label: SIDD validation
    camera: {class: sidd_blocks, part: validation}
    external: sidd_srgb
    train_on: test
    published: {cvf_t: [34.51, 0.941], cvf_s: [34.67, 0.943], cvf_s2: [34.81, 0.944]}
  sidd_benchmark:
    label: SIDD benchmark
    camera: {class: sidd_blocks, part: benchmark}
    external: sidd_srgb
    train_on: test
    published: {cvf_t: [34.43, 0.912], cvf_s: [34.51, 0.916], cvf_s2: [34.71, 0.917]}
  dnd:
    label: DND
    camera: dnd
    external: sidd_srgb
    train_on: test
    published: {cvf_t: [36.31, 0.923], cvf_s: [36.49, 0.924], cvf_s2: [36.50, 0.924]}
