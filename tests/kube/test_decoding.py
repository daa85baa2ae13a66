import pytest

from berth.kube.decoding import decode


def test_what_is_too_deep_is_cut_and_the_rest_is_whole():
    deep = '{"in":[' * 5000 + '"]}"' + "]}" * 5000
    found = decode(rf'{{"before":"[\"{{","deep":{deep},"again":{deep},"after":[1,{{}}]}}'.encode())
    assert (found["before"], found["after"]) == ('["{', [1, {}])
    assert found["deep"]["in"][0].keys() == found["again"].keys() == {"in"}


@pytest.mark.parametrize("data", [b"", b"<html>", b'{"a":"b', b"[" * 5000, b'{"a":1}]'])
def test_what_is_not_json_is_refused(data):
    with pytest.raises(ValueError, match=r"Expecting|Unterminated|Extra"):
        decode(data)
