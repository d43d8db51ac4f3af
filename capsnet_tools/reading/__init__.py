"""Read the writing in a picture: RapidOCR reads its rows, and capsules read its digits."""
