"""Edge detection on an 8-bit colour image: padding, a separable blur, Sobel and a threshold."""

import numpy as np

SOBEL = np.array([[1, 0, -1], [2, 0, -2], [1, 0, -1]], dtype=np.float32)


def correlate(image, kernel):
    kh, kw = kernel.shape
    padded = np.pad(image, ((kh // 2, kh // 2), (kw // 2, kw // 2)), mode="edge")
    h, w = image.shape
    out = np.zeros_like(image)
    for i in range(kh):
        for j in range(kw):
            out += kernel[i, j] * padded[i : i + h, j : j + w]
    return out


def gaussian(sigma, radius=2):
    offsets = np.arange(-radius, radius + 1, dtype=np.float32)
    weights = np.exp(-(offsets**2) / (2 * sigma**2))
    return weights / weights.sum()


def edges(rgb, sigma=1.0, threshold=0.25):
    if rgb.ndim != 3:
        raise ValueError(f"expected a colour image, got shape {rgb.shape}")
    pixels = rgb.astype(np.float32) / 255
    grey = 0.299 * pixels[..., 0] + 0.587 * pixels[..., 1] + 0.114 * pixels[..., 2]
    g = gaussian(sigma)
    smooth = correlate(correlate(grey, g[None, :]), g[:, None])
    gx, gy = correlate(smooth, SOBEL), correlate(smooth, SOBEL.T)
    magnitude = np.hypot(gx, gy)
    magnitude /= magnitude.max()
    magnitude[magnitude < threshold] = 0
    return magnitude, np.count_nonzero(magnitude)


def make(scale):
    side = round(96 * scale**0.5)
    rgb = np.random.default_rng(0).integers(0, 16, (side, side, 3), dtype=np.uint8)
    rgb[side // 4 : side // 2, side // 3 :] += 200
    return edges, (rgb,)
