"""Take the default network's whole tour, and do what each card asks."""

import re
import time

# The shapes that come out of each card, from the article.
TAUGHT = """X B×28×28×1, conv1 B×20×20×256, conv1 B×20×20×256, conv2 B×6×6×256, caps1_raw B×1152×8,
caps1_output B×1152×8, W 1×1152×10×16×8, caps2_predicted B×1152×10×16×1,
routing_weights B×1152×10×1×1, weighted_sum B×1×10×16×1, agreement B×1152×10×1×1,
caps2_output B×1×10×16×1, routing_weights B×1152×10×1×1, y_proba B×1×10×1,
T B×10 → L B×10 → margin_loss one number, decoder_input B×160,
hidden1 B×512 → hidden2 B×1024 → decoder_output B×784, loss one number, loss one number"""
ANSWERS = {2: "20×20", 4: "6×6", 5: "1,152", 8: "B × 1152 × 10 × 16 × 1"}
ANSWERS |= {10: "B × 1 × 10 × 16 × 1", 16: "160"}
# Each word, and the card that explains it. No earlier card may use it.
WORDS = {"article": 1, "ax[ie]s": 1, "kernel": 2, "map": 2, "stride": 4, "squash": 6, "matmul": 8}
WORDS |= {"coupling": 9, "softmax": 9, "dot product": 11, "routing ": 11, "mask": 16, "alpha": 18}
# By tensor: the blanks for the article's sizes, and for the others.
BLANKS = {
    "X": ("28 28", "32 32 3"),
    "conv1": ("20 20 256", "28 28 64"),
    "conv2": ("6 6 256", "12 12 64"),
    "caps1_output": ("1152 8", "2304 4"),
    "W": ("1152 10 16 8", "2304 5 12 4"),
    "caps2_predicted": ("1152 10 16", "2304 5 12"),
    "routing_weights": ("1152 10", "2304 5"),
    "caps2_output": ("10 16", "5 12"),
    "y_proba": ("10", "5"),
    "L": ("10", "5"),
    "decoder_input": ("160", "60"),
    "decoder_output": ("784", "3072"),
    "loss": ("1", "1"),
}
CHOOSE = """([label, value]) => {  // a list of options is the browser's own, outside the page
    const select = document.querySelector(`main select[aria-label="${label}"]`);
    select.value = value;
    select.dispatchEvent(new Event("change"));
}"""
PICTURES = "() => [...document.querySelectorAll('main canvas')].map((c) => c.toDataURL()).join()"


def do_the_task(visitor, card):
    def example(digit):
        visitor.tap(f'[aria-label="An example of {digit}"]')

    if card == 1:
        visitor.drag(".pad", (0.2, 0.2), (0.8, 0.2), (0.4, 0.9))
        assert visitor.text("#answer") == "7"
    if card in (1, 2, 3, 5, 7, 10):
        visitor.drag(".pickable", (0.3, 0.3))
    if card == 3:
        visitor.enter("map, as a number", 12)
    elif card == 4:
        visitor.drag("figure:last-child > .pickable", (0.3, 0.3))
    elif card == 6:
        for length, squashed in ((1, 0.5), (4, 0.94), (0.3, 0.083)):
            visitor.enter("Try a length, as a number", length)
            assert f"A length of {length} becomes {squashed}." in visitor.text("main")
    elif card == 8:
        visitor.enter("Primary capsule, as a number", 500)
    elif card in (9, 16, 18):
        example({9: 2, 16: 8, 18: 5}[card])
    elif card == 11:
        assert "0.50, 0.50, 0.50, 0.50, 0.50, 0.50" in visitor.text("main")
        visitor.tap("button", "Play")
        while "Pause" in visitor.texts("main button"):
            time.sleep(0.1)
        assert float(visitor.text("main figcaption").split()[-1]) < 0.2
        visitor.drag(".handle", (0.5, 0.5), (5, -2.5), text="6")
        assert float(visitor.text("main figcaption").split()[-1]) > 0.4
    elif card == 12:
        visitor.tap("button", "Step")
    elif card == 13:
        visitor.tap("[type=checkbox]")
        assert "Over axis 1" in visitor.text("#axis")
    elif card == 14:
        visitor.drag(".pad", (0.3, 0.2), (0.3, 0.45), (0.7, 0.45), (0.7, 0.15), (0.65, 0.9))
        assert len(visitor.texts("main [data-class]")) == 10
    elif card == 15:
        visitor.evaluate(CHOOSE, ["True label", 0])
        visitor.settle()
    elif card == 17:
        visitor.drag("main [type=range]", (0.5, 0.5), (0.9, 0.5))


def fill_in(visitor, which):
    for name, blanks in BLANKS.items():
        for number, size in enumerate(blanks[which].split(), 1):
            visitor.enter(f"{name}, blank {number}", size)


def take_the_tour(visitor, look=lambda name: None):
    """`look` is called on each screen, and may take its picture."""
    for card, taught in enumerate(re.split(r",\s", TAUGHT), 1):
        assert f"{card} of 21" in visitor.text("#tour")
        if answer := ANSWERS.get(card):
            look(f"{card:02} asked")
            assert visitor.text(".shapes").endswith("?") and answer not in visitor.text("main")
            visitor.tap(".options button", answer)
            assert f"Yes, {answer}." in visitor.text("#tour")
        assert visitor.text(".shapes").endswith(taught)
        words = " ".join(visitor.texts("#tour :is(h2, p)")).lower()
        assert [word for word in WORDS if re.search(word, words) and card < WORDS[word]] == []
        before = visitor.text("main"), visitor.evaluate(PICTURES)
        do_the_task(visitor, card)
        assert card in (9, 19) or (visitor.text("main"), visitor.evaluate(PICTURES)) != before, card
        look(f"{card:02} done")
        visitor.tap("#tour .primary")

    visitor.enter("decoder_input, blank 1", 16)
    look("20 asked")
    visitor.tap(".exercise button")
    assert visitor.text("#tour h2") == "A mask keeps one capsule"
    visitor.tap("button", "To the exercise")
    assert visitor.texts(".exercise button") == ["✗ Card 16"]
    for which in (0, 1):
        fill_in(visitor, which)
        assert visitor.texts(".exercise td:last-child") == ["✓"] * len(BLANKS)
        look(f"{20 + which} done")
        visitor.tap("#tour .primary")
    assert visitor.text("main h2") == "Change the sizes"
