import pytest
import torch

from trainers.config import ScheduleConfig, Timeline
from trainers.engine.schedules import build_rate


def rates(steps=20, **schedule):
    rate = build_rate(ScheduleConfig(**schedule), 1.0, Timeline(5, steps))
    return [rate(done) for done in range(steps)]


def torch_rates(scheduler, steps=20, **options):
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=1.0)
    schedule, found = scheduler(optimizer, **options), []
    for _ in range(steps):
        found.append(schedule.get_last_lr()[0])
        optimizer.step()
        schedule.step()
    return found


def test_multi_step_matches_torch():
    expected = torch_rates(torch.optim.lr_scheduler.MultiStepLR, milestones=[4, 4, 10], gamma=0.5)
    assert rates(name="multi_step", milestones=[4, "20%", "2 epochs"], gamma=0.5) == expected


def test_a_restart_overrides_a_milestone_at_its_step():
    found = rates(8, name="multi_step", milestones=[2, 4, 6], restarts=[4], restart_weights=[0.5])
    assert found == pytest.approx([1, 1, 0.1, 0.1, 0.5, 0.5, 0.05, 0.05])


def test_cosine_matches_torch():
    expected = torch_rates(torch.optim.lr_scheduler.CosineAnnealingLR, T_max=20, eta_min=0.1)
    assert rates(name="cosine", min_lr=0.1) == pytest.approx(expected)


def test_cosine_restarts_after_each_period_and_then_holds_its_floor():
    found = rates(7, name="cosine", periods=[2, 2], restart_weights=[1, 0.5], min_lr=0.2)
    assert found == pytest.approx([1, 0.6, 0.2, 0.4, 0.2, 0.2, 0.2])


def test_one_cycle_matches_torch():
    options = {"max_lr": 1, "total_steps": 21, "pct_start": 7 / 21, "final_div_factor": 1e12}
    expected = torch_rates(torch.optim.lr_scheduler.OneCycleLR, cycle_momentum=False, **options)
    assert rates(name="one_cycle") == pytest.approx(expected)


def test_warm_up_rises_in_a_line():
    assert rates(6, warmup=4, warmup_start=0.2) == pytest.approx([0.2, 0.4, 0.6, 0.8, 1, 1])


def test_a_part_of_another_schedule_is_refused():
    with pytest.raises(ValueError, match="set name to multi_step"):
        ScheduleConfig(name="cosine", milestones=[5])
