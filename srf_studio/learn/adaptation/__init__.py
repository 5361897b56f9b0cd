"""Self-supervised fine-tuning of the denoiser on noisy images."""
