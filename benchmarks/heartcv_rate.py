"""The peer: HeartCV's rate for each video given. It runs in an environment that has HeartCV."""

import sys

import cv2
import heartcv
import numpy as np

for path in sys.argv[1:]:
    capture, frames = cv2.VideoCapture(path), []
    fps = capture.get(cv2.CAP_PROP_FPS)
    while (frame := capture.read()[1]) is not None:
        frames.append(cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY))
    stack = np.stack(frames)
    spectra = heartcv.epts(stack, fps, binsize=16)
    # HeartCV has a person choose this band; here it is fixed.
    energy = heartcv.spectral_map(spectra, frequencies=(1, 4))
    energy = cv2.normalize(energy, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    contour = heartcv.detect_largest(cv2.resize(energy, stack.shape[:0:-1]))
    trace = np.array([part.mean() for part in heartcv.segment(stack, cv2.boundingRect(contour))])
    peaks = heartcv.find_peaks(trace.max() - trace)
    print(path, heartcv.bpm(len(peaks), len(trace), fps))
