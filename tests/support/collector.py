"""The simulator makes many short-lived objects. A fifth of its time would go on looking for cycles."""

import gc


def collect_seldom():
    gc.freeze()  # Or each full collection walks every module.
    gc.set_threshold(50_000)
