"""Clusters with a preset, which is slow to unpack and start."""

import shutil
from contextlib import contextmanager
from functools import partial

import pytest

from boxwright.linux.files import build_once
from boxwright.local.artifacts import ensure_artifacts
from boxwright.local.home import default_cache
from tests.support.whole_cluster import copy_images, whole_cluster


@contextmanager
def preset_cluster(request, preset, **options):
    """node-1's images and templates are kept for the next run, until the preset or the guest kit changes."""
    artifacts = ensure_artifacts(default_cache(), presets=[preset])
    kept = default_cache() / f"prepared-{preset}" / f"{artifacts.presets[preset].layout.name}-{artifacts.kit.name}"
    with whole_cluster(presets=[preset], images=kept if kept.exists() else None, **options) as started:
        yield started
        is_interrupted = getattr(request.session, "exitstatus", 0) == pytest.ExitCode.INTERRUPTED
        if not (kept.exists() or request.session.testsfailed or is_interrupted):
            started.stop("node-1")
            shutil.rmtree(kept.parent, ignore_errors=True)
            build_once(kept, partial(copy_images, started.state_dir("node-1")))
