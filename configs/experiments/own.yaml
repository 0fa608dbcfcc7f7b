include: raw-methods
title: The paper's comparison on your own footage
paper: ""
profile: quick
protocol: held_out
roots: {reds: null} # the generated sample, unless roots.reds names a download
profiles:
  quick: {subset: {clips: 12, frames: 12, size: 768}}
methods: {gold: null, noise_ablation: null} # both need ground truth
conditions:
  own: {label: Own footage, camera: folder, synthetic: reds}
