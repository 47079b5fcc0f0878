from jaxswitch.selection.progress import Progress


def test_a_second_pass_gets_a_bar_of_its_own(capsys):
    progress = Progress(True)
    for total in (7, 3):
        with progress.running(total):
            progress.advance(2)
            progress.advance(total)
        assert f"2/{total}" in capsys.readouterr().err
