"""Carries out a plan. Only this module writes to a model folder, and in an order that is safe to stop at any point.

The folder's detector is first copied to `previous-detector/`, where it goes on detecting. One write of
`detector.json` at the end puts the new one in its place.
"""

import contextlib
import functools
import io
import itertools
import logging
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np

from Detection.settings import NETS
from prepare_data.online.negatives import POOL
from prepare_data.read_tfrecord_v2 import Batch
from tensorvision.distributed import current_cluster
from tensorvision.errors import UserError
from tensorvision.graphs import checkpoints
from tensorvision.support.files import atomic_path
from tensorvision.tf1 import new_graph, session_config, tf
from tensorvision.training.event_writer import open_events
from tensorvision.training.loop import Hook, owning, resume_point, run_loop
from tensorvision.training.store import CheckpointStore
from tensorvision.training.time_left import TimeLeft
from train_models.mtcnn_model import NET_FACTORIES, build_heads
from train_models.nets.architectures import ARCHITECTURES
from train_models.nets.detector_settings import DetectorSettings, trained_checkpoints
from train_models.nets.net_weights import NetWeights
from train_models.training import selection
from train_models.training.checkpoint_names import store_at
from train_models.training.configuration import Request, resolve
from train_models.training.graph import NetFactory, build_training_graph
from train_models.training.landmark_teacher import LandmarkTeacher
from train_models.training.offline import OfflineSamples
from train_models.training.online import OnlineSamples
from train_models.training.plan import Action, NetPlan, Plan
from train_models.training.stored import START_DIR, Recipe, net_folder, read_settings, write_settings
from train_models.training.task import FaceLog, FaceTask, training_config
from train_models.weights import load_weights

_PREVIOUS_DIR, _SUPERSEDED_DIR = "previous-detector", "superseded"
_POOL_FILE = "backgrounds-v1-{}.npy"

logger = logging.getLogger(__name__)


def run(request: Request) -> None:
    """Train the nets of a command, and make the model folder a whole detector."""
    cluster = current_cluster()
    with owning(request.model_dir):
        plan = Plan(resolve(request))
        logger.info(str(plan))
        cluster.barrier()  # The other workers may be reading the same folder.
        if cluster.is_chief:
            _begin(plan)
        for net in plan.nets:
            net_plan = _prepare(plan, net)
            if cluster.is_chief and net_plan.action is not Action.SKIP:
                _make_way(plan, [net_plan])
            train_net(net_plan, NET_FACTORIES[net], plan.start_settings)
        if cluster.is_chief:
            _finish(plan)


def _begin(plan: Plan) -> None:
    """The settings come last, so a net that they make outdated is never found beside them."""
    model_dir, stored = plan.request.model_dir, read_settings(plan.request.model_dir)
    for each in plan.nets.values():
        if each.stored:
            with owning(each.config.folder):
                pass  # This refuses a net that `train` is working on.
    settings = stored | dict(plan.settings)
    if settings != stored or any(each.action is Action.RETRAIN for each in plan.nets.values()):
        _make_way(plan, list(plan.nets.values()))
        write_settings(model_dir, settings)


def _prepare(plan: Plan, net: str) -> NetPlan:
    """The chief prepares offline samples first, so that workers which share its folder find the work done."""
    cluster, records = current_cluster(), plan.preparation_of(net).records
    if not cluster.is_chief:
        cluster.barrier()
    net_plan = plan.with_samples(plan.nets[net], records)
    if cluster.is_chief:
        cluster.barrier()
    cluster.barrier()
    if plan.validation and not net_plan.validation:
        logger.info(f"{net} is not validated, since the nets before it are not at hand.")
    return net_plan


def _make_way(plan: Plan, nets: list[NetPlan]) -> None:
    """Keep the folder's detector safe from training, and move the weights that are replaced to `superseded/`."""
    outdated = [each for each in nets if each.action is Action.RETRAIN and each.config.folder.exists()]
    _keep_detector(plan, bool(outdated))
    for each in outdated:
        folder, superseded = each.config.folder, plan.request.model_dir / _SUPERSEDED_DIR
        places = (superseded / f"{folder.name}-{number}" for number in itertools.count(1))
        superseded.mkdir(exist_ok=True)
        place = folder.rename(next(place for place in places if not place.exists()))
        logger.info(f"{each.config.net} is trained anew. Its old weights are in {place}")


def _keep_detector(plan: Plan, is_retraining: bool) -> None:
    """Have the folder detect with copies of the nets that are to be trained. This may be repeated."""
    model_dir = plan.request.model_dir
    detector, begun = DetectorSettings.read(model_dir), read_settings(model_dir)
    places = dict(detector.weights)
    for net in plan.nets:
        copy = f"{_PREVIOUS_DIR}/{net}"
        # A net that is in its first training has nothing to keep, and detects as far as it has come.
        is_unfinished = net in begun and net not in places and not is_retraining
        if places.get(net) != copy and not is_unfinished:
            try:
                weights = load_weights(model_dir, net)
            except UserError:
                continue  # The folder does not detect with this net now, and training may mend that.
            save_weights(weights, model_dir / copy / f"{net}-0")
            places[net] = copy
    kept = replace(
        detector,
        weights=places,
        chosen_among={net: names for net, names in detector.chosen_among.items() if net not in plan.nets},
        stretch=detector.stretch if places else plan.preparation.stretch,
    )
    if kept != detector:
        kept.write(model_dir)


def _finish(plan: Plan) -> None:
    """A folder whose detector was chosen among its present checkpoints is left as it is."""
    model_dir = plan.request.model_dir
    if not plan.nets.keys() <= DetectorSettings.read(model_dir).chosen_among.keys():
        _publish(plan)
    # Another command may have been stopped, and have left the copy of another net in use.
    in_use = {Path(place).parts[0] for place in DetectorSettings.read(model_dir).weights.values()}
    if _PREVIOUS_DIR not in in_use and (model_dir / _PREVIOUS_DIR).is_dir():
        shutil.rmtree(model_dir / _PREVIOUS_DIR)


def _publish(plan: Plan) -> None:
    """Put the detector together from the trained nets, or their starts, and the others."""
    model_dir, settings = plan.request.model_dir, plan.start_settings
    places = {net: model_dir / place for net, place in DetectorSettings.read(model_dir).weights.items()}

    def stand_in(net: str, weights: NetWeights) -> None:
        places[net] = net_folder(model_dir, net) / START_DIR
        save_weights(weights, places[net] / f"{net}-0")

    for net in plan.others.keys() - places.keys():
        if trained_checkpoints(model_dir, net):
            places[net] = net_folder(model_dir, net)
        else:
            stand_in(net, plan.others[net])
    places.update({net: plan.trained_weights(net) for net in plan.nets})
    chosen = replace(settings, stretch=plan.preparation.stretch)
    cascade = list(itertools.takewhile(places.__contains__, NETS))
    if plan.validation and plan.nets.keys() <= set(cascade):
        trained = [plan.others.get(net) or load_weights(places[net], net) for net in cascade]
        starts = {net: each.start for net, each in plan.nets.items() if each.start}
        is_tuned = starts.keys() == plan.nets.keys()
        start = [(plan.others | starts)[net] for net in cascade] if is_tuned else None
        if thresholds := selection.select(trained, plan.validation, start, settings):
            chosen = replace(chosen, thresholds=thresholds)
        else:
            chosen = settings
            for net, weights in starts.items():
                stand_in(net, weights)
    replace(
        chosen,
        weights={net: places[net].relative_to(model_dir).as_posix() for net in NETS if net in places},
        chosen_among={net: trained_checkpoints(model_dir, net) for net in NETS if net in places},
    ).write(model_dir)


def save_weights(weights: NetWeights, checkpoint: Path) -> None:
    side = weights.architecture.side
    with new_graph(), tf.Session(config=session_config()) as sess:
        build_heads(tf.placeholder(tf.float32, [None, side, side, 3]), weights.architecture)
        checkpoints.assign_variables(sess, weights.variables)
        checkpoints.save_checkpoint(tf.train.Saver(), sess, checkpoint)


def train_net(plan: NetPlan, net_factory: NetFactory, start_settings: DetectorSettings) -> None:
    """Take one net from its latest checkpoint, if it has one, to the end of its schedule."""
    config, schedule, cluster = plan.config, plan.schedule, current_cluster()
    if not cluster.any(cluster.is_chief and plan.action is not Action.SKIP):
        logger.info(f"{config.net} has already had its {schedule.steps:,} steps in {config.folder}")
        return
    with owning(config.folder):
        store = store_at(config.prefix, schedule.steps_per_epoch)
        latest, done = resume_point(store)
        if cluster.is_chief:
            _write_recipe(plan, start_settings)
        origin = f"from the weights {config.init}" if plan.start else "from scratch"
        origin = f"resuming {latest}" if latest else origin
        logger.info(f"Training {config.net} on {plan.samples} for {schedule.steps:,} steps, {origin}")
        for mining_round in range(schedule.round_at(done), len(schedule.round_starts)):
            _train_round(plan, net_factory, store, mining_round)


def _write_recipe(plan: NetPlan, start_settings: DetectorSettings) -> None:
    folder, earlier = plan.config.folder, Recipe.read(plan.config.folder)
    if earlier is None or earlier.records != plan.recipe.records:
        for pool in folder.glob(_POOL_FILE.format("*")):
            pool.unlink()  # It is of other images.
    if not plan.continued:
        if (folder / START_DIR).is_dir():
            shutil.rmtree(folder / START_DIR)
        if plan.start:
            save_weights(plan.start, folder / START_DIR / f"{plan.config.net}-0")
            start_settings.write(folder / START_DIR)
    elif plan.changes:
        logger.warning(f"{folder}: resuming with other {' and '.join(plan.changes)} than the run began with")
    # Weights that were trained elsewhere do not follow from any recipe, and must not be taken for ours.
    if earlier or not plan.continued:
        plan.recipe.write(folder)


def _train_round(plan: NetPlan, net_factory: NetFactory, store: CheckpointStore, mining_round: int) -> None:
    """A round has a graph and a session of its own, and ends in a checkpoint."""
    config, schedule, architecture, net = plan.config, plan.schedule, plan.architecture, plan.config.net
    assert plan.samples is not None
    if architecture != ARCHITECTURES[net]:
        net_factory = functools.partial(net_factory, architecture=architecture)
    latest, done = resume_point(store)
    with new_graph() as tf_graph, contextlib.ExitStack() as stack:
        tf.set_random_seed(config.seed)
        first_step = min(done, schedule.steps - 1)  # Only a validation may be left.
        if isinstance(plan.samples, OfflineSamples):
            batches: Batch = plan.samples.batches(config.seed, first_step)
        else:
            pool = _negatives(plan, plan.samples, mining_round, latest)
            batches = stack.enter_context(plan.samples.batches(config.seed, first_step, schedule, pool))
        graph = build_training_graph(
            net_factory,
            net,
            batches[1].shape[0],
            schedule.samples_per_epoch,
            schedule.lr,
            config.color_distort,
            architecture,
        )
        sess = stack.enter_context(current_cluster().session(training_config(net)))
        sess.run(graph.init_op)
        teacher = _load_weights_into(sess, plan, latest, has_landmarks=plan.samples.points is not None)
        task = FaceTask(
            net,
            sess,
            graph,
            batches,
            total_steps=schedule.steps_of(mining_round).stop,
            steps_per_save=schedule.steps_per_save,
            seed=config.seed,
            histogram_interval=config.histogram_interval,
            identity={
                "samples": plan.recipe.records,
                "settings": [vars(replace(plan.recipe, records="", init=None)), schedule.steps],
                "starting weights": [architecture.stored_form(), teacher is None],
            },
            overrides=schedule.overrides,
            uses_muon=schedule.uses_muon,
            adjust=teacher,
        )
        writer = open_events(config.log_dir / net, tf_graph)
        hooks: list[Hook] = [FaceLog(task, writer, config.display, schedule.steps)]
        if done == 0 or task.total_steps == schedule.steps:
            hooks.append(TimeLeft(schedule.steps))
        if plan.validation:
            hooks.append(plan.validation.hook(task, store, writer, architecture, schedule.validates_after))
        run_loop(task, store, hooks, writer, done)


def _negatives(plan: NetPlan, samples: OnlineSamples, mining_round: int, latest: Path | None) -> np.ndarray:
    """A round's pool. The chief mines it once and stores it, so that a run which is resumed draws the same."""
    cluster, pool = current_cluster(), np.zeros(0, POOL)
    path, last = (
        plan.config.folder / _POOL_FILE.format(number) for number in (mining_round, mining_round - 1)
    )
    if cluster.is_chief:
        if not path.is_file():
            own = load_weights(latest, samples.net) if latest else plan.start
            pool = np.load(last) if last.is_file() else pool
            pool = samples.mine(pool, own, plan.schedule, mining_round, plan.config.seed)
            np.save(saved := io.BytesIO(), pool)  # Given a file, NumPy does not notice a full disk.
            with atomic_path(path) as partial:
                partial.write_bytes(saved.getbuffer())
        last.unlink(missing_ok=True)
        pool = np.load(path)
    cluster.barrier()
    return np.frombuffer(cluster.bytes_from_chief(pool.tobytes()), POOL)


def _load_weights_into(
    sess: tf.Session, plan: NetPlan, latest: Path | None, has_landmarks: bool
) -> LandmarkTeacher | None:
    """Load what a round begins with. If the samples have no landmarks and the start has, it teaches them."""
    start, shapes = plan.start, plan.architecture.variable_shapes()
    if latest:
        checkpoints.restore(sess, latest)
    elif start:  # A head for another number of landmarks starts afresh.
        fitting = {name: value for name, value in start.variables.items() if shapes.get(name) == value.shape}
        checkpoints.assign_variables(sess, fitting)
    if has_landmarks:
        return None
    if start and start.has_landmarks:
        return LandmarkTeacher(start)
    if not (latest and Recipe.read(plan.config.folder)):
        logger.info("There are no landmark samples, so this net will give no landmarks")
        # Zeros mark the head as untrained, so that a detector reports no landmarks instead of noise.
        scopes = tuple(f"{head}/" for head in plan.architecture.heads[2:])
        head = [variable for variable in tf.global_variables() if variable.op.name.startswith(scopes)]
        checkpoints.assign_variables(sess, {variable.op.name: np.zeros(variable.shape) for variable in head})
    return None
