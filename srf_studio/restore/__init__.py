"""Denoising, inpainting and defect detection on whole images."""
