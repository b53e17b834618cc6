from outlay.ledger.projects import repository_of


def test_a_git_file_that_a_crash_filled_with_zeros_still_marks_its_folder(write, home):
    write("shop/.git", bytes(40))

    assert repository_of(home / "shop" / "src") == str(home / "shop")
