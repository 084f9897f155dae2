"""The eval plug-in."""

import discs
import numpy as np

from tensorvision import analyze, utils


def evaluate(hypes, sess, image_pl, inf_out):
    generator, confusion, pictures = np.random.default_rng(1), {}, []
    for number in range(5):
        image, mask = discs.draw(generator)
        classes = sess.run(inf_out["classes"], {image_pl: image})[0]
        confusion = analyze.merge_cms(confusion, analyze.get_confusion_matrix(mask, classes, [0, 1]))
        pictures.append((f"{number}.png", utils.fast_overlay(image, classes)))
    return [("IoU", analyze.get_mean_iou(confusion))], pictures
