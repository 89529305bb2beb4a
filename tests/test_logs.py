import json
import logging

from app.logs import Formatter


def test_a_name_in_a_message_stays_on_its_line():
    record = logging.makeLogRecord({"msg": "on %s", "args": ("é\nINFO \x1b[2J\u2028",)})
    assert Formatter("text").format(record).endswith(r" on é\nINFO \x1b[2J\u2028")
    (line,) = Formatter("json").format(record).splitlines()
    assert json.loads(line)["message"] == record.getMessage()
