include: cvf-setup
title: CVF-SID trained on a folder of noisy pictures
paper: ""
protocol: srgb
profiles:
  quick: {subset: null, train: {steps: 3000}}
methods:
  cvf_s: {label: CVF-SID (S), objective: cvf_sid}
conditions:
  pictures: {label: Pictures, camera: images, train_on: test}
