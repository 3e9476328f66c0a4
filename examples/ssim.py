#!/usr/bin/env python3
"""An SSIM loss (Wang and others, 2004). Run as a program, it restores a picture by gradient descent."""

import torch

import imgconv

WINDOW = imgconv.Filter().gaussian(1.5, radius=5, border="valid")
C1, C2 = 0.01**2, 0.03**2


def ssim_loss(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    """1 less the mean structural similarity of two batches of shape (N, C, H, W), with values from 0 to 1."""
    means = WINDOW(torch.cat([x, y, x * x, y * y, x * y]), layout="nchw")
    mean_x, mean_y, mean_xx, mean_yy, mean_xy = means.chunk(5)
    product, squares = mean_x * mean_y, mean_x**2 + mean_y**2
    luminance = (2 * product + C1) / (squares + C1)
    structure = (2 * (mean_xy - product) + C2) / (mean_xx + mean_yy - squares + C2)
    return 1 - (luminance * structure).mean()


def main() -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    target = imgconv.gaussian(torch.rand(1, 3, 128, 128, device=device), 1, layout="nchw")
    guess = torch.rand_like(target, requires_grad=True)
    optimizer = torch.optim.Adam([guess], lr=0.02)
    for step in range(101):
        optimizer.zero_grad()
        loss = ssim_loss(guess, target)
        loss.backward()
        optimizer.step()
        if step % 20 == 0:
            print(f"step {step}: loss {loss.item():.4f}")


if __name__ == "__main__":
    main()
