from pathlib import Path

import pytest

from berth.errors import UserError
from berth.settings import load_settings

SAMPLE = Path(__file__).with_name("config.json")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_neons_file_gives_settings_that_variables_override(tmp_path, monkeypatch, encoding):
    (tmp_path / "config.json").write_text(SAMPLE.read_text(), encoding)
    monkeypatch.setenv("BERTH_NEON_CONFIG", str(tmp_path / "config.json"))
    monkeypatch.setenv("BERTH_VM_SCORE_PEAK", "0.6")
    settings = load_settings()
    assert (settings.scheduler_names, settings.vm_watermark) == (("autoscale-scheduler",), 0.85)
    assert (settings.vm_score_empty, settings.vm_score_peak, settings.vm_score_full) == (0.4, 0.6, 0)
    assert settings.vm_score_randomize
    assert settings.ignored_namespaces == ("overprovisioning",)
    assert settings.node_metric_labels == (("zone", "topology.kubernetes.io/zone"),)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        ("", "the file is empty"),
        ("```json\n{}\n```", "line 1 column 1 .*, at .```json"),
        ('{"schedulerName": null}', "schedulerName: give a value or leave the key out"),
        ('{"schedulerName": "My Scheduler"}', "schedulerName: String should match"),
        ("[]", "one JSON object"),
        ('{"watermrak": 0.9}', "watermrak: unknown key"),
        ('{"watermark": 90}', "watermark: Input should be less than or equal to 1"),
        ('{"watermark": NaN}', "watermark: Input should be"),
        ('{"watermark": 0.5, "watermark": 0.9}', "watermark: given twice"),
        ('{"scoring": {"randomize": "yes"}}', "scoring.randomize: Input should be a valid boolean"),
        ('{"nodeMetricLabels": {"node": "x"}}', "`node` and `field` are taken"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "config.json").write_text(content)
    with pytest.raises(UserError, match=cause):
        load_settings(neon_config=tmp_path / "config.json")
