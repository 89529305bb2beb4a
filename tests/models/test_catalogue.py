"""What the server makes of uploads, deletions and export requests, with no process of its own."""

import io
import shutil
from functools import partial

import pytest
import torch

from app.backend import open_backend
from app.errors import Conflict, Invalid
from app.schemas.jobs import JobRequest
from app.services import control, models, named
from app.services.access import SERVERS_OWN
from app.services.jobs import view_job
from app.services.status import get_job
from app.services.submission import submit
from app.settings import Settings
from app.tables import Checkpoint, Model
from tests.database.fleets import register, take, worker
from tests.models.conftest import altered
from tests.text_to_motion.published import write_evaluator, write_options, write_run
from tests.video_inpainting.reference import published_weights
from trainers.engine.checkpoints import TensorFile
from trainers.engine.loading import check_fit
from trainers.errors import JobError
from trainers.registry import TRAINERS


@pytest.fixture
def backend(tmp_path):
    with open_backend(
        Settings(home=tmp_path / "home", database_url=None, storage_url=None)
    ) as opened:
        yield opened


@pytest.fixture
def upload(backend, monkeypatch):
    """The check of the fit runs here, which saves loading torch again."""
    monkeypatch.setattr(models, "_refuse_misfit", check_fit)

    def put(name, path):
        with open(shutil.make_archive(path, "tar", path) if path.is_dir() else path, "rb") as body:
            return models.upload_model(backend, name, body, "admin")

    return put


def test_an_upload_of_another_familys_tensors_is_refused_and_leaves_nothing(
    backend, train, tmp_path
):
    text, person = (TensorFile.read(train(name)) for name in ("text_recognition", "reid"))
    TensorFile(person.tensors, text.about).write(tmp_path / "mixed")
    body = io.BytesIO((tmp_path / "mixed").read_bytes())
    with pytest.raises(models.BadWeights, match=r"missing: network\..* unexpected: head\."):
        models.upload_model(backend, "mixed", body, "admin")
    assert not list(tmp_path.glob("home/files/models/*"))


@pytest.mark.parametrize("trainer", TRAINERS)
def test_every_trainers_checkpoint_fits_and_records_its_versions(upload, train, trainer):
    assert upload("ours", train(trainer)).versions["torch"] == torch.__version__


def test_a_checkpoint_from_before_versions_is_a_model_too(upload, train, tmp_path):
    weights = TensorFile.read(train("reid"))
    del weights.about["versions"]
    weights.write(tmp_path / "old")
    assert upload("old", tmp_path / "old").versions is None


def test_published_files_are_checked_too(tmp_path):
    check_fit(write_evaluator(tmp_path / "evaluator"))
    write_run(tmp_path / "run")
    write_options(tmp_path / "run", no_eff=True, latent_dim=32)
    with pytest.raises(JobError, match=r"misshapen: denoiser\.\S+ is \[\d+, 16\], not \[\d+, 32\]"):
        check_fit(tmp_path / "run")
    judge = published_weights("discriminator_2d")
    torch.save(judge, tmp_path / "dis.pth")
    check_fit(tmp_path / "dis.pth")
    torch.save(judge | {"extra": torch.ones(1)}, tmp_path / "dis.pth")
    with pytest.raises(JobError, match=r"describes it\. 1 unexpected: discriminator\.extra"):
        check_fit(tmp_path / "dis.pth")


def test_no_deletion_takes_away_what_a_model_only_names(backend, upload, train, sample, tmp_path):
    def delete(name):
        named.remove(backend, Model, name, partial(models.check_deletion, SERVERS_OWN))

    def on_job(action, job_id, *arguments):
        with backend.database.write() as session:
            action(session, SERVERS_OWN, job_id, *arguments)

    def cancelled(**request):
        request = JobRequest(dataset=str(sample("text_to_motion")), **request)
        on_job(control.stop, job_id := submit(backend, request, SERVERS_OWN, None).id, "cancel")
        return job_id

    write_run(tmp_path / "run")
    upload("original", tmp_path / "run")
    tuning, judge = cancelled(weights="original"), cancelled(trainer="motion_evaluator")
    cancelled(weights="original")  # It has no checkpoint, so it has nothing to lose.
    with backend.database.write() as session:
        empty = {"checksums": {}, "size": 0, "periodic": True, "best_scores": {}, "created_at": 0}
        session.add(Checkpoint(job_id=tuning, step=1, settled_step=1, key="", **empty))
    with pytest.raises(Conflict, match=rf"job {tuning} has 'original' as its config\.text_encoder"):
        delete("original")
    on_job(control.delete_job, tuning)

    config = {"text_encoder": "original", "evaluator": f"{judge}@last"}
    upload("tuned", altered(train("text_to_motion"), tmp_path / "tuned", **config))
    with pytest.raises(Conflict, match="delete the model 'tuned' first"):
        delete("original")
    with pytest.raises(Conflict, match=r"config\.evaluator"):
        on_job(control.delete_job, judge)
    delete("tuned")
    delete("original")
    on_job(control.delete_job, judge)


def test_an_export_goes_to_a_cpu_of_a_worker_that_has_onnx(backend, upload, train):
    def export(weights="reader", **request):
        request = JobRequest(kind="export", weights=weights, **request)
        return submit(backend, request, SERVERS_OWN, None).id

    upload("reader", train("text_recognition"))
    upload("mover", train("text_to_motion"))
    with pytest.raises(Invalid, match=r"text_to_motion has no ONNX export.*traindock\.load"):
        export("mover")
    with pytest.raises(Invalid, match="reads no data"):
        export(dataset="words")

    early, plain, able = export(), worker("plain"), worker("able", gpus=1)
    assert take(backend, plain) is None
    with pytest.raises(Invalid, match=r"pip install 'traindock\[onnx\]'"):
        export()
    with backend.database.read() as session:
        assert "traindock[onnx]" in view_job(session, get_job(session, early)).waiting_for
    able.onnx = True
    register(backend, able)
    assert take(backend, able).job_id == early
    with backend.database.read() as session:
        assert get_job(session, early).attempts[0].device == "cpu:0"
