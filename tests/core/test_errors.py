from srf_studio.core.errors import get_log_path, log_exception


def test_log_keeps_the_traceback_of_each_exception():
    for text in ("first", "second"):
        try:
            int(text)
        except ValueError as error:
            path = log_exception(error)
    assert path == get_log_path()
    log = path.read_text("utf-8")
    assert log.count("int(text)") == 2
    assert "'first'" in log
