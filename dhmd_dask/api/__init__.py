"""The front doors: `Denoiser`, `denoise` and `svd`, and the labelled results."""
