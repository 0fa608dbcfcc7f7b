"""Backbones, the LightningModule and streaming inference."""
