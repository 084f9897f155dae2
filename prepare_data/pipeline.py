"""The steps from annotated images to each net's records. Asking for a step's outputs runs what they need."""

import copy
import functools
import logging
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from Detection.cascade.stretch import stretch_for
from prepare_data import layout, mining, sample_lists
from prepare_data.landmark_crops import landmark_samples
from prepare_data.packs import FOLDER_PREFIX, PackFolder, Sampler
from prepare_data.random_crops import random_backgrounds, random_samples
from prepare_data.samples import BACKGROUND, FACE_MIRROR_ORDER, KINDS, LANDMARK, mirror_order
from prepare_data.sources import Source
from prepare_data.stamps import Stamp
from prepare_data.steps import MissingInput, OutOfDate, Plan, Step
from tensorvision.annotations import holdout
from tensorvision.annotations.face_sets import FaceSet
from tensorvision.annotations.labels import AnnotatedImage, Problems
from tensorvision.errors import UserError
from tensorvision.support.files import file_digest, fingerprint, remove_partial_files, write_text
from tensorvision.support.shards import Shard
from train_models.nets.architectures import ARCHITECTURES, FACE_LANDMARKS
from train_models.nets.defaults import SEED

_IMAGES_PER_PACK = 32
_LANDMARK_IMAGES_PER_PACK = 500
# Each kind of sample has random numbers of its own. Stored packs follow from these, so they never change.
_STREAMS = {
    ("crops", 12): 933284563,
    ("landmarks", 12): 2686313135,
    ("landmarks", 24): 9974101,
    ("landmarks", 48): 2598539488,
    ("backgrounds", 24): 698775736,
    ("backgrounds", 48): 3017595149,
    ("mined", 24): 2604974460,
    ("mined", 48): 20865225,
}
_BOX_OPTIONS, _MINING_OPTIONS = ("annotations", "images", "classes"), ("weights", "thresholds", "min_face")
_KIND_NAMES = {label: kind for kind, label in KINDS.items()}

logger = logging.getLogger(__name__)


def _report(problems: Problems) -> None:
    if problems.lines:
        logger.warning(problems.summary())


@dataclass
class Preparation:
    """Prepares `faces` into `work`. A setting left at None stays as it last was there, or has its default.

    Mining runs the earlier nets of `weights`. If that is empty or was never named, it takes the first of
    `default_weights` that has them. No sample comes from the images of `val` (see `holdout.validation_images`).
    `swaps` are the landmarks that change places in a mirror, and `fixed_stretch` overrides the boxes' own.
    """

    faces: FaceSet
    work: Path
    seed: int | None = None
    weights: str | None = None
    default_weights: Sequence[mining.Weights] = ()
    thresholds: Sequence[float] | None = None
    min_face: float | None = None
    val: str = holdout.NOTHING
    swaps: Sequence[Sequence[int]] | None = None
    fixed_stretch: float | None = None
    dry_run: bool = False

    def run(self, step: Step) -> Path:
        return step.run(self.faces.folder, self.work, self.faces.folder_is_named, self.dry_run)

    def _named(self, *fields: str) -> list[str]:
        """Those of these options that the user gave."""
        values = vars(self) | vars(self.faces)
        return [f"--{name.replace('_', '-')}" for name in fields if values[name]]

    def _named_for_all_samples(self, net: str, output: Path) -> list[str]:
        named = self._named(*_BOX_OPTIONS, "landmarks", *(_MINING_OPTIONS if net != "PNet" else ()))
        is_elsewhere = self.faces.folder_is_named and self.faces.folder.resolve() != self.work.resolve()
        return named or ["--data"] * (is_elsewhere and (self.work / output).exists())

    def records(self, net: str) -> Path:
        """Prepare whatever is missing or out of date, and give the folder of the net's list and records."""
        return self.run(self.records_step(net)) / layout.records_folder(net)

    def ready_records(self, net: str) -> Path | None:
        """That folder if it is up to date, else None. Nothing is written, and inputs that cannot do are refused."""
        dry = copy.copy(self)
        dry.dry_run = True
        try:
            return dry.records(net)
        except OutOfDate:
            return None

    def mined_by(self, weights: mining.Weights) -> Preparation:
        """A copy with other default weights. It keeps the labels that have been read."""
        other = copy.copy(self)
        other.default_weights = [weights]
        return other

    def _ready_folders(self, *steps: Step) -> bool:
        return any(step.ready_folder(self.faces.folder, self.work) for step in steps)

    def starts_from_images(self, net: str) -> bool:
        """Whether the net's samples are made here from annotated images, and are not the user's own."""
        steps = self.records_step(net), self.list_step(net), self.crops_step(net)
        return not self._ready_folders(*steps) and self.faces.box_file() is not None

    def has_samples(self, net: str) -> bool:
        """Whether crops or landmark samples have been prepared for the net, by a step here or elsewhere."""
        steps = self.crops_step(net), self.landmarks_step(net)
        return self._ready_folders(*steps) or any(Stamp.read(self.work, step.name) for step in steps)

    @functools.cached_property
    def validation_images(self) -> list[AnnotatedImage]:
        return holdout.validation_images(self.faces, self.val)

    @functools.cached_property
    def boxes(self) -> Source:
        if self.faces.box_file() is None:
            raise MissingInput(self.faces.no_boxes_message())
        source = Source.read(self.faces.read_boxes, self.validation_images)
        if not source.images:
            raise UserError(
                f"{self.val}: has all the images of the training set, so none is left to train on"
            )
        return source

    @functools.cached_property
    def landmarks(self) -> Source:
        return Source.read(self.faces.read_landmarks, self.validation_images)

    @property
    def mirror_swaps(self) -> Sequence[Sequence[int]] | None:
        """`swaps`, or else those of the set's `flip_idx`. A face's order is the default, and needs none."""
        order = None if self.swaps else self.faces.flip_idx()
        if order is None or order == FACE_MIRROR_ORDER or self.landmarks.points is None:
            return self.swaps
        return [[one + 1, other + 1] for one, other in enumerate(order) if one < other]

    @functools.cached_property
    def stretch(self) -> float:
        """How images are stretched for their boxes to be about square."""
        if self.fixed_stretch:
            return self.fixed_stretch
        if not all(map(self.starts_from_images, ARCHITECTURES)):
            stamps = (
                Stamp.read(folder, f"{net}-crops")
                for folder in (self.work, self.faces.folder)
                for net in ARCHITECTURES
            )
            return next((stamp.stretch for stamp in stamps if stamp), 1.0)
        if (stretch := stretch_for(self.boxes.examples())) != 1:
            logger.info(
                f"The boxes are far from square, so images are made {stretch:g} times as wide for their height."
            )
        return stretch

    def _pack_plan(
        self,
        name: str,
        source: Source,
        lists: dict[int, Path],
        side: int,
        make_sampler: Callable[[], Sampler],
        seed: int,
        other_inputs: object = None,
    ) -> Plan:
        images = source.fingerprint if self.stretch == 1 else fingerprint(source.fingerprint, self.stretch)
        inputs = fingerprint(images, seed, other_inputs)
        points = (source.points if LANDMARK in lists else None) or FACE_LANDMARKS
        family = f"{FOLDER_PREFIX}{name}-"
        per_pack = _LANDMARK_IMAGES_PER_PACK if LANDMARK in lists else _IMAGES_PER_PACK
        packs = PackFolder(
            self.work / str(side) / f"{family}{inputs[:12]}",
            source.images,
            per_pack,
            side,
            points,
            self.stretch,
        )

        def make_part(shard: Shard) -> None:
            packs.fill(
                make_sampler,
                (seed, _STREAMS[name, side]),
                shard,
                f"{name} {side}x{side}",
                runs_nets=name == "mined",
            )

        def make() -> list[Path]:
            make_part(Shard())
            remove_partial_files(packs.folder)
            problems = Problems(lines=list(source.problems.lines))
            packs.report_skipped(problems)
            _report(problems)
            paths = {label: self.work / path for label, path in lists.items()}
            counts = sample_lists.write_lists(paths, packs.paths(), self.work)
            for stale in set(packs.folder.parent.glob(f"{family}*")) - {packs.folder}:
                shutil.rmtree(stale)
            made = ", ".join(f"{count:,} {_KIND_NAMES[label]}" for label, count in counts.items())
            logger.info(f"{packs.folder.parent}: {made} samples from {len(source.images):,} images")
            return [*paths.values(), *packs.paths()]

        return Plan(inputs, make, make_part, source.fingerprint, self.stretch)

    def crops_step(self, net: str) -> Step:
        """Face, part and background crops: at random for PNet, mined for the others."""
        lists, side = layout.crop_lists(net), ARCHITECTURES[net].side

        def plan_random(settings: dict[str, Any]) -> Plan:
            self.boxes.require_boxes_for_squares(self.stretch)
            return self._pack_plan(
                "crops", self.boxes, lists, side, lambda: random_samples, settings.get("seed", SEED)
            )

        def plan_mining(settings: dict[str, Any]) -> Plan:
            source = self.boxes
            try:
                miner = mining.Miner.find(
                    net,
                    [settings["weights"]] if settings.get("weights") else self.default_weights,
                    settings.get("thresholds", mining.THRESHOLDS),
                    settings.get("min_face", mining.MIN_FACE),
                )
            except MissingInput as missing:
                if self.weights:
                    raise UserError(str(missing)) from missing
                missing.source = source.fingerprint
                raise
            logger.info("%s's samples are mined with %s", net, " and ".join(map(str, miner.sources.values())))
            return self._pack_plan("mined", source, lists, side, miner.sampler, 0, miner.identity())

        if net == "PNet":
            return Step(
                "PNet-crops",
                list(lists.values()),
                {"seed": self.seed},
                plan_random,
                self._named(*_BOX_OPTIONS),
            )
        given = {"weights": self.weights, "thresholds": self.thresholds, "min_face": self.min_face}
        return Step(
            f"{net}-crops",
            list(lists.values()),
            given,
            plan_mining,
            self._named(*_BOX_OPTIONS, *_MINING_OPTIONS),
        )

    def landmarks_step(self, net: str) -> Step:
        path, side = layout.landmark_list(net), ARCHITECTURES[net].side

        def plan(settings: dict[str, Any]) -> Plan:
            if self.faces.landmark_file() is None and self.faces.box_file() is None:
                raise MissingInput(f"{self.faces.folder}: holds no landmark list; name one with --landmarks")
            order = mirror_order(self.landmarks.points, swaps := settings.get("mirror") or self.mirror_swaps)
            sampler = functools.partial(landmark_samples, side=side, order=order)
            seed = settings.get("seed", SEED)
            return self._pack_plan(
                "landmarks", self.landmarks, {LANDMARK: path}, side, lambda: sampler, seed, swaps
            )

        return Step(
            f"{net}-landmarks",
            [path],
            {"seed": self.seed, "mirror": self.swaps},
            plan,
            self._named("annotations", "landmarks"),
        )

    def _random_backgrounds_step(self, net: str) -> Step:
        path, side = layout.random_background_list(net), ARCHITECTURES[net].side

        def plan(settings: dict[str, Any]) -> Plan:
            sampler, seed = functools.partial(random_backgrounds, side=side), settings.get("seed", SEED)
            return self._pack_plan("backgrounds", self.boxes, {BACKGROUND: path}, side, lambda: sampler, seed)

        return Step(f"{net}-backgrounds", [path], {"seed": self.seed}, plan, self._named(*_BOX_OPTIONS))

    def _crop_lists(self, net: str) -> dict[int, Path]:
        folder = self.run(self.crops_step(net))
        lists = {label: folder / path for label, path in layout.crop_lists(net).items()}
        if net != "PNet" and lists[BACKGROUND].stat().st_size == 0:
            # On a small or easy set the earlier nets can make no mistake, and leave no background to mine.
            lists[BACKGROUND] = self.run(self._random_backgrounds_step(net)) / layout.random_background_list(
                net
            )
        try:
            return {**lists, LANDMARK: self.run(self.landmarks_step(net)) / layout.landmark_list(net)}
        except MissingInput:
            return lists

    def list_step(self, net: str) -> Step:
        """The list of all samples that the net trains on."""
        path = layout.records_folder(net) / layout.list_name(net)

        def plan(settings: dict[str, Any]) -> Plan:
            lists, seed = self._crop_lists(net), settings.get("seed", SEED)

            def make() -> list[Path]:
                lines = {label: sample_lists.read_lines(file) for label, file in lists.items()}
                for label, file in lists.items():
                    logger.info("Read %s: %s samples", file, f"{len(lines[label]):,}")
                for label in layout.REQUIRED_LABELS:
                    if not lines[label]:
                        raise UserError(
                            f"{lists[label]}: is empty, so {net} has nothing to learn from; {_advice(net)}"
                        )
                if net == "PNet":
                    lines = sample_lists.balanced_for_pnet(lines, np.random.default_rng(seed))
                write_text(self.work / path, "".join(f"{line}\n" for kind in lines.values() for line in kind))
                return [self.work / path]

            return Plan(fingerprint(seed, *map(file_digest, lists.values())), make)

        return Step(f"{net}-list", [path], {"seed": self.seed}, plan, self._named_for_all_samples(net, path))

    def records_step(self, net: str) -> Step:
        folder, names = layout.records_folder(net), layout.record_names(net)
        required = [
            folder / name for name, labels in names.items() if set(labels) & set(layout.REQUIRED_LABELS)
        ]

        def plan(settings: dict[str, Any]) -> Plan:
            source = self.run(self.list_step(net)) / folder / layout.list_name(net)
            seed = settings.get("seed", SEED)
            return Plan(
                fingerprint(seed, file_digest(source)), lambda: self._write_records(net, source, seed)
            )

        return Step(
            f"{net}-records",
            required,
            {"seed": self.seed},
            plan,
            self._named_for_all_samples(net, required[0]),
        )

    def _write_records(self, net: str, source: Path, seed: int) -> list[Path]:
        from prepare_data.records import write_records  # The steps before this one need no TensorFlow.

        folder, problems = self.work / layout.records_folder(net), Problems()
        samples = sample_lists.SampleList.read(
            source, [self.work, self.faces.folder, source.parent, Path()], problems
        )
        listed = len(samples.targets) + len(problems.lines)
        logger.info("Read %s: %s samples", source, f"{listed:,}")
        shuffled = np.random.default_rng(seed).permutation(len(samples.targets))
        counts = {}
        for name, labels in layout.record_names(net).items():
            chosen = shuffled[np.isin(samples.targets["label"][shuffled], labels)]
            if len(chosen):
                chunks = samples.samples(chosen, ARCHITECTURES[net].side, problems)
                counts[folder / name] = write_records(folder / name, chunks)
            else:
                (folder / name).unlink(missing_ok=True)
        problems.refuse_if_most(source, "samples", sum(counts.values()), listed)
        _report(problems)
        logger.info(f"{folder}: {sum(counts.values()):,} samples in records")
        return list(counts)


def _advice(net: str) -> str:
    if net == "PNet":
        return "it needs faces of 20 pixels or more, and room for background beside them"
    return "train the earlier nets for longer, or mine at lower --thresholds"
