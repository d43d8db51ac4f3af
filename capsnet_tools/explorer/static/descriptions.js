// A few plain sentences for each tensor, by its name without the number of its round.

export const DESCRIPTIONS = {
  X: "The images, with 0 for black and 1 for white. B is the number of images in a batch, which the article prints as a question mark. It is left open when the graph is built, and on this page it is 1.",
  convolution:
    "An ordinary convolution. Each map is one kernel slid over all the maps of the layer before, and is large where they resemble that kernel. An activation follows: the article's ReLU turns negative sums into zeros.",
  stem: "One of the deep stem's layers, which stand in for conv1 and conv2: a small convolution, batch normalisation and a ReLU.",
  features:
    "What the frozen, pretrained backbone makes of the whole image. It stands in for conv1 and conv2, so these capsules have no place in the image.",
  caps1_raw:
    "The numbers of the layer before, cut into short vectors. Each vector is a primary capsule. Nothing is learned here.",
  caps1_output:
    "The primary capsules, squashed: each keeps its direction, and gets a length between 0 and 1. The length says whether something is there, and the direction says how it looks.",
  W_init: "The random numbers that W started from, before any training.",
  W: "One matrix for each pair of a primary capsule and a class. It turns what the capsule sees into a guess at the whole. The article's routing learns nothing besides these matrices.",
  W_tiled:
    "W, copied once for each image of the batch. The matmul of the article's TensorFlow needed these copies. Today's would broadcast W, and give the same result.",
  caps1_output_expanded:
    "Each capsule becomes a column, by a last axis of length 1, because matmul multiplies matrices and not vectors.",
  caps1_output_tile: "An axis of length 1 is added where the classes will go.",
  caps1_output_tiled:
    "Each capsule is copied once for each class, so that every matrix of W has a capsule opposite it.",
  caps2_predicted:
    "Each matrix times its capsule: what this primary capsule expects that class's capsule to be, if the class is present. Routing looks for predictions that agree.",
  raw_weights:
    "How much each primary capsule prefers each class, before the softmax. They start at zero for every image, and each round adds the agreement. They are not learned.",
  routing_weights:
    "The couplings: a softmax of the raw weights over axis 2, the classes. Each primary capsule has a total of 1 to divide among the classes. In round 1 it divides it equally.",
  weighted_predictions: "Each prediction, times its coupling.",
  weighted_sum:
    "For each class, the weighted predictions of all the primary capsules, added up. Predictions that agree add up to a long vector, and the others cancel.",
  caps2_output:
    "The sums, squashed: one capsule for each class. The last round's are the network's output.",
  caps2_output_tiled:
    "Each class capsule, copied once for each primary capsule, so that every prediction has one opposite it.",
  agreement:
    "The dot product of each prediction with its class's capsule. It is large where a long prediction points the way the result does.",
  y_proba:
    "The length of each class capsule. Despite the name they need not add up to 1: two can be long at once, or none.",
  y_proba_argmax: "The number of the class whose capsule is longest.",
  y_pred: "The answer: the same number, without the spare axes.",
  y: "The true label. An example has its own. For your own image, the network's answer stands in until you choose one.",
  T: "The label as a row: 1 for a class that is present, and 0 for the others.",
  caps2_output_norm: "The lengths again, with the axes kept.",
  present_error_raw:
    "What each class would cost if it were the true one: how far its length falls short of m_plus, squared.",
  absent_error_raw:
    "What each class would cost if it were not the true one: how far its length passes m_minus, squared.",
  present_error: "The cost of each class if it is present, as a plain row.",
  absent_error: "The cost of each class if it is absent, as a plain row.",
  L: "T picks the first cost for the true class, and lambda_ times the second for the others.",
  margin_loss: "The classes' costs added up, and averaged over the images.",
  mask_with_labels:
    "A switch. Training feeds true, so that the decoder draws from the true class. Otherwise it draws from the answer.",
  reconstruction_targets: "The class that the decoder is to draw.",
  reconstruction_mask: "That class as a one-hot row.",
  reconstruction_mask_reshaped:
    "The same, with the axes of the class capsules, so that the two can be multiplied.",
  caps2_output_masked: "The class capsules, with all but one set to zero.",
  decoder_input:
    "The masked capsules in one long row. Where the values stand tells the decoder the class, and the values tell it the style.",
  hidden1: "The decoder's first dense layer.",
  hidden2: "The decoder's second dense layer.",
  decoder_output:
    "The image, drawn again from one capsule. Having to do this makes the capsule describe the image, and not only name it.",
  X_flat: "The image in one long row, to compare with the drawing.",
  squared_difference: "The drawing's error at each pixel, squared.",
  reconstruction_loss: "The mean of those errors.",
  loss: "What training makes small. The article's is the margin loss, plus alpha times the reconstruction loss.",
  part: "This comes from a step that replaces the article's: one of your own parts, or another routing.",
  correct: "Whether the answer is the label.",
  accuracy: "The fraction of the batch that is correct.",
};
