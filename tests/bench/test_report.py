import json

from bench.report import Goal, report, save


def test_figures_join_those_of_other_benchmarks_and_a_miss_is_shown(tmp_path, capsys):
    path = tmp_path / "build" / "bench.json"
    save({"other": 1, "ratio": 9.0}, path)
    goals = {"ratio": Goal(at_most=0.1), "pods": Goal(at_least=100_000), "absent": Goal(at_most=1)}

    report({"ratio": 0.123456, "pods": 123_456, "extra": 2.0}, goals, path)

    assert json.loads(path.read_text()) == {"other": 1, "ratio": 0.1235, "pods": 123_456, "extra": 2.0}
    assert [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()[1:]] == [
        "ratio 0.1235 <= 0.1 MISSED",
        "pods 123456 >= 100000 met",
        "absent - <= 1 not measured",
        "extra 2.0",
    ]
