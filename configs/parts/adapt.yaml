# `rawvid denoise --adapt` trains by the first of these methods that the footage allows.
conditions:
  own: {camera: folder}
subset: {clips: 12, frames: 10, size: 1024}
train: {steps: 500, batch: 3, crop: 96, lr: 5e-4, flow: dis}
methods:
  recorruption: {objective: {class: recorruption, weighted: false, alpha: 0.4}} # weights cost PSNR in daylight footage
  mf2f: {objective: {class: mf2f, norm: l2}}
