"""conv1 and conv2 as matmuls, by Winograd's minimal filtering (--fast; docs/fast.md).

Activations are kept as (row, column, image, map), so that a transform along the rows or the
columns is one matmul. The shapes in the comments are MNIST's, with these letters:

    B  images                     H, W  the rows and columns of conv1 that conv2 sees (19)
    M  feature maps (256)         R, C  tiles of 3×3 outputs along the rows and the columns (2)
    13 products along one axis of a tile. A band is one of the 13 along the rows.
"""

import math

import numpy as np

from capsnet_support.basics import Array
from capsnet_support.layers import FROM_WEIGHTS
from capsnet_support.sizes import FEATURE_MAPS, KERNEL_SIZE, conv2_size
from capsnet_support.tf1 import tf

WINOGRAD_POINTS = (0, 1, -1, 2, -2, 0.5)  # and infinity
TILE = 3  # outputs along one side of a tile
TILE_INPUTS = 13  # the inputs that they see; also the products that they take


def winograd_pays(height: int, width: int, batch_size: int) -> bool:
    """Whether the products saved outweigh the transforms. On a GPU, cuDNN chooses for itself."""
    rows, columns = conv2_size(height), conv2_size(width)
    tiles = math.ceil(rows / TILE) * math.ceil(columns / TILE)
    saved = batch_size * (rows * columns * KERNEL_SIZE**2 - 2 * tiles * TILE_INPUTS**2)
    return saved > 4000 and not tf.config.get_visible_devices("GPU")


def unfolding_pays(conv1: tf.Tensor, batch_size: int) -> bool:
    """On a CPU, `tf.nn.conv2d` spends so small a batch's time on rearranging the kernel."""
    rows, columns = ((side - KERNEL_SIZE) // 2 + 1 for side in conv1.shape[1:3])
    return bool(batch_size * rows * columns <= 100) and not tf.config.get_visible_devices("GPU")


def unfolded_convolution(conv1: tf.Tensor, weights: list[tf.Variable]) -> tf.Tensor:
    """conv2 as one matmul, with a row for all that each place sees: [B, 6, 6, M]."""
    (kernel, bias), (_, height, width, maps) = weights, conv1.shape
    places = np.arange(height * width, dtype=np.int32).reshape(height, width)
    windows = np.lib.stride_tricks.sliding_window_view(places, kernel.shape[:2])[::2, ::2]
    seen = tf.gather(tf.reshape(conv1, [-1, places.size, maps]), windows.ravel(), axis=1)
    filters = tf.reshape(kernel, [-1, FEATURE_MAPS])  # 81·M,M
    conv2 = tf.matmul(tf.reshape(seen, [-1, filters.shape[0]]), filters)  # B·6·6,M
    return tf.reshape(conv2, [-1, *windows.shape[:2], FEATURE_MAPS]) + bias


def cook_toom(taps: int) -> tuple[Array, Array, Array]:
    """Matrices such that `outputs @ ((kernel @ g) * (inputs @ d))` slides g along d, TILE times."""
    points = WINOGRAD_POINTS[: TILE + taps - 2]

    def vandermonde(terms: int) -> Array:
        return np.vstack([np.vander(points, terms, increasing=True), np.eye(terms)[-1]])

    return np.linalg.inv(vandermonde(TILE + taps - 1)).T, vandermonde(taps), vandermonde(TILE).T


def winograd_transforms(size: int) -> tuple[Array, Array, Array]:
    """The three transforms along one axis of conv2, for `size` outputs in `tiles` tiles.

    Nine taps at stride 2 are five taps on the even inputs (7 products) and four on the odd (6).
    Returns inputs [13·tiles, 2·size + 7], kernel [13, 9] and outputs [size, 13·tiles].
    """
    tiles = math.ceil(size / TILE)
    inputs = np.zeros((TILE_INPUTS, tiles, 2 * TILE * tiles + 7), np.float32)
    kernel = np.zeros((TILE_INPUTS, KERNEL_SIZE), np.float32)
    outputs = np.zeros((tiles, TILE, TILE_INPUTS, tiles), np.float32)
    for parity, taps, products in ((0, 5, slice(0, 7)), (1, 4, slice(7, 13))):
        tile_inputs, kernel[products, parity::2], tile_outputs = cook_toom(taps)
        for tile in range(tiles):
            start = 2 * TILE * tile
            inputs[products, tile, start + parity : start + TILE_INPUTS : 2] = tile_inputs
            outputs[tile, :, products, tile] = tile_outputs
    inputs = inputs.reshape(TILE_INPUTS * tiles, -1)[:, : 2 * size + 7]  # cuts a partial last tile
    return inputs, kernel, outputs.reshape(TILE * tiles, -1)[:size]


def patches(X: tf.Tensor, height: int, width: int) -> tf.Tensor:
    """The pixels under conv1's kernel at each place, and a 1 that meets the bias: [82, H·W·B]."""
    places = np.arange(math.prod(X.shape[1:]), dtype=np.int32).reshape(X.shape[1:])
    window = (KERNEL_SIZE, KERNEL_SIZE, X.shape[3])
    windows = np.lib.stride_tricks.sliding_window_view(places, window)
    windows = windows[:height, :width].reshape(height * width, -1).T  # 81,H·W
    windows = np.pad(windows, [(0, 1), (0, 0)], constant_values=places.size)  # 82,H·W
    pixels = tf.transpose(tf.reshape(X, [-1, places.size]))  # 784,B
    pixels = tf.pad(pixels, [(0, 1), (0, 0)], constant_values=1)  # 785,B
    return tf.reshape(tf.gather(pixels, windows), [len(windows), -1])


def transform_inputs(conv1: tf.Tensor, along_rows: Array, along_columns: Array) -> list[tf.Tensor]:
    """conv1, [H·W·B, M], to 13 bands of [13, C·R·B, M]. Each stays in the CPU's cache."""
    height, width = along_rows.shape[1], along_columns.shape[1]
    row_tiles = len(along_rows) // TILE_INPUTS
    all_bands = tf.matmul(along_rows, tf.reshape(conv1, [height, -1]))  # 13·R,W·B·M
    bands = []
    for band in tf.split(all_bands, TILE_INPUTS):
        band = tf.transpose(tf.reshape(band, [row_tiles, width, -1]), [1, 0, 2])  # W,R,B·M
        band = tf.matmul(along_columns, tf.reshape(band, [width, -1]))  # 13·C,R·B·M
        bands.append(tf.reshape(band, [TILE_INPUTS, -1, FEATURE_MAPS]))
    return bands


def transform_kernel(kernel: tf.Variable, taps: Array) -> list[tf.Tensor]:
    """conv2's kernel, [9, 9, M, M], to 13 bands of [13, M, M]."""
    all_bands = tf.matmul(taps, tf.reshape(kernel, [KERNEL_SIZE, -1]))  # 13,9·M·M
    bands = []
    for band in tf.split(all_bands, TILE_INPUTS):
        band = tf.matmul(taps, tf.reshape(band, [KERNEL_SIZE, -1]))  # 13,M·M
        tf.add_to_collection(FROM_WEIGHTS, band)
        bands.append(tf.reshape(band, [TILE_INPUTS, FEATURE_MAPS, FEATURE_MAPS]))
    return bands


def transform_back(products: list[tf.Tensor], rows: int, columns: int) -> tf.Tensor:
    """13 bands of [13, C·R·B, M] to the convolution, [B, 6, 6, M]."""
    along_columns, along_rows = winograd_transforms(columns)[2], winograd_transforms(TILE)[2]
    row_tiles = math.ceil(rows / TILE)
    bands = []
    for band in products:
        band = tf.reshape(band, [along_columns.shape[1], -1])  # 13·C,R·B·M
        bands.append(tf.matmul(along_columns, band))  # 6,R·B·M
    outputs = tf.matmul(along_rows, tf.reshape(tf.stack(bands), [TILE_INPUTS, -1]))  # 3,6·R·B·M
    outputs = tf.reshape(outputs, [TILE, columns, row_tiles, -1, FEATURE_MAPS])
    outputs = tf.transpose(outputs, [3, 2, 0, 1, 4])  # B,R,3,6,M
    outputs = tf.reshape(outputs, [-1, row_tiles * TILE, columns, FEATURE_MAPS])
    return outputs[:, :rows]  # without the rest of a partial last tile


def winograd_convolutions(
    X: tf.Tensor, weights1: list[tf.Variable], weights2: list[tf.Variable]
) -> tf.Tensor:
    """conv1, its ReLU and conv2: [B, 6, 6, M], before conv2's ReLU."""
    (kernel1, bias1), (kernel2, bias2) = weights1, weights2
    rows, columns = conv2_size(X.shape[1]), conv2_size(X.shape[2])
    along_rows, taps, _ = winograd_transforms(rows)  # 13·R,H and 13,9
    along_columns, _, _ = winograd_transforms(columns)  # 13·C,W

    pixels = patches(X, along_rows.shape[1], along_columns.shape[1])  # 82,H·W·B
    filters = tf.concat([tf.reshape(kernel1, [-1, FEATURE_MAPS]), [bias1]], axis=0)  # 82,M
    conv1 = tf.nn.relu(tf.matmul(pixels, filters, transpose_a=True))  # H·W·B,M

    inputs = transform_inputs(conv1, along_rows, along_columns)
    kernels = transform_kernel(kernel2, taps)
    products = [tf.matmul(band, kernel) for band, kernel in zip(inputs, kernels, strict=True)]
    return transform_back(products, rows, columns) + bias2
