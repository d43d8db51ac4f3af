"""The article's conv2 as matmuls, by Winograd's minimal filtering (docs/speed.md).

Activations are kept as (row, column, image, map), so that a transform along the rows or the
columns is one matmul. The shapes in the comments are MNIST's, with these letters:

    B  images                     H, W  the rows and columns of conv1 (20)
    M  feature maps (256)         R, C  tiles of 3×3 outputs along the rows and the columns (2)
    13 products along one axis of a tile. A band is one of the 13 along the rows.
"""

import math

import numpy as np

from capsnet_support.arrays import Array
from capsnet_support.tf1 import tf

FROM_WEIGHTS = "from_weights"  # a collection: what an evaluation computes once for all its batches
TAPS = 9
WINOGRAD_POINTS = (0, 1, -1, 2, -2, 0.5)  # and infinity
TILE = 3  # outputs along one side of a tile
TILE_INPUTS = 13  # the inputs that they see; also the products that they take


def pays(rows: int, columns: int, batch_size: int) -> bool:
    """Whether the products saved on so many outputs outweigh the transforms."""
    tiles = math.ceil(rows / TILE) * math.ceil(columns / TILE)
    saved = batch_size * (rows * columns * TAPS**2 - 2 * tiles * TILE_INPUTS**2)
    return min(rows, columns) > 0 and saved > 4000


def cook_toom(taps: int) -> tuple[Array, Array, Array]:
    """Matrices such that `outputs @ ((kernel @ g) * (inputs @ d))` slides g along d, TILE times."""
    points = WINOGRAD_POINTS[: TILE + taps - 2]

    def vandermonde(terms: int) -> Array:
        return np.vstack([np.vander(points, terms, increasing=True), np.eye(terms)[-1]])

    return np.linalg.inv(vandermonde(TILE + taps - 1)).T, vandermonde(taps), vandermonde(TILE).T


def axis_transforms(length: int) -> tuple[Array, Array, Array]:
    """The three transforms along an axis of `length` inputs, which give `size` outputs.

    Nine taps at stride 2 are five taps on the even inputs (7 products) and four on the odd (6).
    Returns inputs [13·tiles, length], kernel [13, 9] and outputs [size, 13·tiles].
    """
    size = (length - TAPS) // 2 + 1
    tiles = math.ceil(size / TILE)
    inputs = np.zeros((TILE_INPUTS, tiles, 2 * TILE * tiles + 8), np.float32)
    kernel = np.zeros((TILE_INPUTS, TAPS), np.float32)
    outputs = np.zeros((tiles, TILE, TILE_INPUTS, tiles), np.float32)
    for parity, taps, products in ((0, 5, slice(0, 7)), (1, 4, slice(7, 13))):
        tile_inputs, kernel[products, parity::2], tile_outputs = cook_toom(taps)
        for tile in range(tiles):
            start = 2 * TILE * tile
            inputs[products, tile, start + parity : start + TILE_INPUTS : 2] = tile_inputs
            outputs[tile, :, products, tile] = tile_outputs
    inputs = inputs.reshape(TILE_INPUTS * tiles, -1)[:, :length]  # cuts a partial last tile
    return inputs, kernel, outputs.reshape(TILE * tiles, -1)[:size]


def convolve_patches(X: tf.Tensor, kernel: tf.Variable, bias: tf.Variable) -> tf.Tensor:
    """A convolution of a few channels at stride 1, as one matmul: [H, W, B, M]."""
    places = np.arange(math.prod(X.shape[1:]), dtype=np.int32).reshape(X.shape[1:])
    windows = np.lib.stride_tricks.sliding_window_view(places, kernel.shape[:3])
    height, width, maps = *windows.shape[:2], kernel.shape[3]
    windows = windows.reshape(height * width, -1).T  # 81,H·W
    # Each window ends in an extra pixel of 1, which meets the bias.
    windows = np.pad(windows, [(0, 1), (0, 0)], constant_values=places.size)  # 82,H·W
    pixels = tf.transpose(tf.reshape(X, [-1, places.size]))  # 784,B
    pixels = tf.pad(pixels, [(0, 1), (0, 0)], constant_values=1)  # 785,B
    patches = tf.reshape(tf.gather(pixels, windows), [len(windows), -1])  # 82,H·W·B
    filters = tf.concat([tf.reshape(kernel, [-1, maps]), [bias]], axis=0)  # 82,M
    return tf.reshape(tf.matmul(patches, filters, transpose_a=True), [height, width, -1, maps])


def transform_inputs(conv1: tf.Tensor, along_rows: Array, along_columns: Array) -> list[tf.Tensor]:
    """conv1, [H, W, B, M], to 13 bands of [13, C·R·B, M]. Each stays in the CPU's cache."""
    height, width, _, maps = conv1.shape
    row_tiles = len(along_rows) // TILE_INPUTS
    all_bands = tf.matmul(along_rows, tf.reshape(conv1, [height, -1]))  # 13·R,W·B·M
    bands = []
    for band in tf.split(all_bands, TILE_INPUTS):
        band = tf.transpose(tf.reshape(band, [row_tiles, width, -1]), [1, 0, 2])  # W,R,B·M
        band = tf.matmul(along_columns, tf.reshape(band, [width, -1]))  # 13·C,R·B·M
        bands.append(tf.reshape(band, [TILE_INPUTS, -1, maps]))
    return bands


def transform_kernel(kernel: tf.Variable, taps: Array) -> list[tf.Tensor]:
    """conv2's kernel, [9, 9, M, M], to 13 bands of [13, M, M]."""
    all_bands = tf.matmul(taps, tf.reshape(kernel, [TAPS, -1]))  # 13,9·M·M
    bands = []
    for band in tf.split(all_bands, TILE_INPUTS):
        band = tf.matmul(taps, tf.reshape(band, [TAPS, -1]))  # 13,M·M
        tf.add_to_collection(FROM_WEIGHTS, band)
        bands.append(tf.reshape(band, [TILE_INPUTS, *kernel.shape[2:]]))
    return bands


def transform_back(products: list[tf.Tensor], height: int, width: int) -> tf.Tensor:
    """13 bands of [13, C·R·B, M] to the convolution, [B, 6, 6, M]."""
    along_columns, along_rows = axis_transforms(width)[2], axis_transforms(TILE_INPUTS)[2]
    rows, columns, maps = (height - TAPS) // 2 + 1, len(along_columns), products[0].shape[2]
    row_tiles = math.ceil(rows / TILE)
    bands = []
    for band in products:
        band = tf.reshape(band, [along_columns.shape[1], -1])  # 13·C,R·B·M
        bands.append(tf.matmul(along_columns, band))  # 6,R·B·M
    outputs = tf.matmul(along_rows, tf.reshape(tf.stack(bands), [TILE_INPUTS, -1]))  # 3,6·R·B·M
    outputs = tf.reshape(outputs, [TILE, columns, row_tiles, -1, maps])
    outputs = tf.transpose(outputs, [3, 2, 0, 1, 4])  # B,R,3,6,M
    outputs = tf.reshape(outputs, [-1, row_tiles * TILE, columns, maps])
    return outputs[:, :rows] if rows % TILE else outputs  # without the rest of a partial last tile


def convolve(inputs: tf.Tensor, kernel: tf.Variable) -> tf.Tensor:
    """A 9×9 convolution at stride 2: [B, H, W, M] to [B, 6, 6, M]."""
    height, width = inputs.shape[1:3]
    along_rows, taps, _ = axis_transforms(height)  # 13·R,H and 13,9
    along_columns, _, _ = axis_transforms(width)  # 13·C,W
    bands = transform_inputs(tf.transpose(inputs, [1, 2, 0, 3]), along_rows, along_columns)
    kernel_bands = transform_kernel(kernel, taps)
    products = [tf.matmul(*pair) for pair in zip(bands, kernel_bands, strict=True)]
    return transform_back(products, height, width)
