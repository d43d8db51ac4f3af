"""Render MNIST digits as the pictures that people really have."""

import numpy as np
from PIL import Image, ImageChops, ImageDraw, ImageOps


def on_page(digit, rng, side, height, width):
    """The digit's ink, 0 to 1, enlarged to `side` and put anywhere on a page."""
    page = np.zeros((height, width))
    top, left = rng.randint(height - side + 1), rng.randint(width - side + 1)
    large = Image.fromarray(digit).resize((side, side), Image.Resampling.BICUBIC)
    page[top : top + side, left : left + side] = np.asarray(large) / 255
    return page


def as_bytes(values):
    return Image.fromarray(np.rint(values).clip(0, 255).astype("uint8"))


def dark_on_light(digit, rng):
    return as_bytes(245 - 220 * on_page(digit, rng, 140, 150, 160)), {}


def small_off_centre(digit, rng):
    return as_bytes(255 - 255 * on_page(digit, rng, 56, 300, 400)), {}


def phone_photo(digit, rng):
    ink = on_page(digit, rng, 260, 640, 480)[..., None]
    y, x = np.mgrid[-1:1:640j, -1:1:480j]
    angle = rng.uniform(0, 2 * np.pi)
    light = 0.72 + 0.18 * (np.cos(angle) * x + np.sin(angle) * y) - 0.06 * (x**2 + y**2)
    photo = light[..., None] * ((1 - ink) * [250, 244, 228] + ink * [35, 45, 110])
    picture = as_bytes(photo + rng.normal(0, 7, (640, 480, 1)))
    exif = Image.Exif()
    exif[0x0112], turn = [(3, 180), (6, 90), (8, 270)][rng.randint(3)]
    return picture.rotate(turn, expand=True), {"exif": exif, "quality": 80}


def transparent_canvas(digit, rng):
    colour = ["black", "white", "red"][rng.randint(3)]
    picture = Image.new("RGB", (280, 280), colour)
    picture.putalpha(as_bytes(255 * on_page(digit, rng, 200, 280, 280)))
    return picture, {}


def sixteen_bit(digit, rng):
    return Image.fromarray(
        (60000 - 50000 * on_page(digit, rng, 112, 128, 128)).astype("uint16")
    ), {}


def inverted_28(digit, rng):
    return ImageOps.invert(Image.fromarray(digit)), {}


def with_lines(picture, ruling, rng):
    """Lay "ruled" or "squared" lines, or a "boxed" frame, over a picture.

    They vary from faint to black, and from beneath the ink to on top of it.
    """
    picture, size = picture.convert("RGB"), min(picture.size)
    width, height = picture.size
    colours = [(160, 190, 230), (190, 190, 190), (110, 140, 200), (120, 120, 120), (40, 40, 40)]
    colour, on_top = colours[rng.randint(5)], rng.rand() < 0.5
    page = picture if on_top else Image.new("RGB", picture.size, "white")
    draw, thickness = ImageDraw.Draw(page), max(rng.randint(1, 3), size // 300)
    spacing, tilt = size * rng.uniform(0.2, 0.45), rng.choice([0, rng.uniform(-0.05, 0.05)])
    if ruling == "boxed":
        inset = size // 15
        draw.rectangle((inset, inset, width - inset, height - inset), None, colour, thickness)
    else:
        for y in np.arange(-rng.uniform(0, spacing), height + spacing, spacing):
            draw.line([(0, y), (width, y + tilt * width)], colour, thickness)
    if ruling == "squared":
        for x in np.arange(-rng.uniform(0, spacing), width + spacing, spacing):
            draw.line([(x, 0), (x - tilt * height, height)], colour, thickness)
    return picture if on_top else ImageChops.multiply(picture, page)


def photo_of_rows(rows, rng):
    """Rows of inks in 0 to 255, on a sloping page with a shadow. Returns each one's box too."""
    count, length, height, width = np.shape(rows)
    if height == 28:
        height = width = 84
    page = np.zeros((int((count + 1.2) * height), int((length + 1) * 1.1 * width)))
    slope, boxes = rng.uniform(-0.03, 0.03), []
    for (row, place), _ in np.ndenumerate(np.zeros((count, length))):
        ink = Image.fromarray(rows[row][place]).resize((width, height), Image.Resampling.BICUBIC)
        left = int((place + 0.5) * 1.1 * width + rng.uniform(-3, 3))
        top = int((row + 0.6) * height + slope * left + rng.uniform(-5, 5))
        page[top : top + height, left : left + width] += np.asarray(ink) / 255
        boxes.append(np.add(ink.point(lambda value: value > 80).getbbox(), [left, top] * 2))
    y, x = np.mgrid[-1 : 1 : len(page) * 1j, -1 : 1 : page.shape[1] * 1j]
    first, second = (np.cos(a) * x + np.sin(a) * y for a in rng.uniform(0, 2 * np.pi, 2))
    shadow = np.interp(second - rng.uniform(0, 0.5), [0, 0.1], [1, 0.6])
    light = (0.75 + 0.15 * first - 0.06 * (x**2 + y**2)) * shadow
    return as_bytes(light * (245 - 205 * page.clip(0, 1)) + rng.normal(0, 3, page.shape)), boxes


FORMS = {
    "clean": (lambda digit, rng: (Image.fromarray(digit), {}), ["png", "tif", "bmp"]),
    "dark_on_light": (dark_on_light, ["png", "jpg", "tif", "bmp"]),
    "small_off_centre": (small_off_centre, ["png", "jpg", "tif", "bmp"]),
    "phone_photo": (phone_photo, ["jpg"]),
    "transparent_canvas": (transparent_canvas, ["png", "tif"]),
    "sixteen_bit": (sixteen_bit, ["png", "tif"]),
    "inverted_28": (inverted_28, ["png", "jpg", "tif", "bmp"]),
}


def render(form, digits, folder):
    draw, suffixes = FORMS[form]
    rng = np.random.RandomState(0)
    folder.mkdir()
    for index, digit in enumerate(digits):
        picture, options = draw(digit, rng)
        picture.save(folder / f"{index:05}.{suffixes[index % len(suffixes)]}", **options)
    return folder


def paper(width, height, shade=245):
    return Image.new("L", (width, height), shade)


SIGNS = {  # the corners of their strokes, in heights of the digits; a stroke of one is a dot
    "/": [[(0.6, -0.1), (0.1, 1.1)]],
    ":": [[(0.1, 0.3)], [(0.1, 0.8)]],
    "=": [[(0.1, 0.38), (0.7, 0.38)], [(0.1, 0.66), (0.7, 0.66)]],
    "÷": [[(0.05, 0.5), (0.75, 0.5)], [(0.4, 0.22)], [(0.4, 0.78)]],
    "(": [[(0.4, -0.1), (0.24, 0.2), (0.2, 0.5), (0.24, 0.8), (0.4, 1.1)]],
    ")": [[(0.1, -0.1), (0.26, 0.2), (0.3, 0.5), (0.26, 0.8), (0.1, 1.1)]],
}


def write_row(page, text, left, top, height, digits, advance=1.0):
    """Dark digits of about that height, with signs by the same pen. A space is a wide gap."""
    pen, side, line = ImageDraw.Draw(page), round(1.4 * height), max(2, height // 9)
    for sign in text:
        if sign.isdigit():
            ink = Image.fromarray(digits["x_test"][100 * int(sign)])
            ink = ink.resize((side, side), Image.Resampling.BICUBIC)
            page.paste(25, (left - side // 7, top - side // 7), ink)
        elif sign == ".":
            pen.circle((left + line, top + height - line // 2), 0.8 * line, 25)
        elif sign == ",":
            pen.line((left + 2 * line, top + height - line, left, top + 1.25 * height), 25, line)
        elif sign == "-":
            pen.line((left, top + height // 2, left + 0.7 * height, top + height // 2), 25, line)
        for stroke in SIGNS.get(sign, []):
            points = [(left + across * height, top + down * height) for across, down in stroke]
            pen.line(points, 25, line, "curve") if points[1:] else pen.circle(
                points[0], 0.8 * line, 25
            )
        usual = 0.45 if sign in ".,:" else 0.8 if sign in SIGNS else 1.15
        left += round(height * advance * (2.5 if sign == " " else usual))
    return page
