from pathlib import Path

import pytest

from peerward_agent.study_file import example_study_file, read_study_file
from peerward_protocol.errors import InputError
from peerward_protocol.settings import StudySettings

LEAST = 'name = "pneumonia"\nclasses = ["normal", "bacterial", "viral"]\n'
DEFAULTS = StudySettings(name="pneumonia", classes=("normal", "bacterial", "viral"))


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "study.toml").write_bytes(text.encode(encoding))
        return read_study_file(tmp_path / "study.toml")

    return read


def test_the_printed_example_is_the_defaults_and_its_commented_keys_are_valid(read):
    assert read(example_study_file()) == read(LEAST) == DEFAULTS
    assert read(example_study_file().replace("# quorum =", "quorum =")).exchange.quorum == 2


def test_the_manual_names_every_key():
    docs = Path(__file__).parents[2] / "docs"
    manual = "".join(page.read_text("utf-8") for page in docs.glob("*.md"))
    for name, value in DEFAULTS.model_dump().items():
        for key in value if isinstance(value, dict) else [name]:
            assert f"{key}`" in manual


def test_tables_whose_keys_are_all_commented_out_change_nothing(read):
    assert read(LEAST + "[exchange]\n# quorum = 2\n[privacy]\n# epsilon = 8.0\n") == DEFAULTS


def test_a_file_from_notepad_reads_the_same(read):
    assert read(LEAST.replace("\n", "\r\n"), "utf-8-sig") == DEFAULTS
    with pytest.raises(InputError, match="UTF-8"):
        read(LEAST, "utf-16")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (LEAST + "[training]\nround = 3", 'Did you mean "rounds", under [training]?'),
        (LEAST + "rounds = 3", 'Did you mean "rounds", under [training]?'),
        (LEAST + "[Model]\n", "Did you mean [model]?"),
        (LEAST + "[training]\nrounds = 0", "training.rounds = 0"),
        (LEAST + "[training]\nrounds = true", "training.rounds = True"),
        (LEAST + "[training]\nlearning_rate = nan", "training.learning_rate = nan"),
        (LEAST + "[training]\nlearning_rate = 0,001", "decimals take a point"),
        (LEAST + "[data]\nsplit = [0.7, 0.1, 0.1]", "add up to 1"),
        (LEAST + '[model]\npretrained = "false"', "without quotes"),
        (LEAST + '[model]\nbackbone = "hf-hub:a/b"', "model.backbone"),
        (LEAST + "[privacy]\nepsilon = 8", "[privacy] must be empty"),
        (LEAST + "task\xa0= 1", r"reads 'task\xa0= 1'"),
        (LEAST + "[model]\nimage_size = 64\nimage_size = 96", "image_size"),
        ('name = "x"', '"classes" is missing'),
        ('name = "x"\nclasses = ["a", "A"]', "listed twice"),
        ('name = "x"\nclasses = ["a"]', "two classes or more"),
    ],
)
def test_a_mistake_is_named(read, text, said):
    with pytest.raises(InputError) as caught:
        read(text)
    assert said in str(caught.value)


def test_a_name_may_hold_the_joiners_that_some_scripts_need(read):
    assert read(LEAST.replace("pneumonia", "a\u200cb")).name == "a\u200cb"


def test_starting_weights_are_found_beside_the_study_file(read, tmp_path):
    (tmp_path / "start.safetensors").touch()
    settings = read(LEAST + '[model]\npretrained = "start.safetensors"')
    assert settings.model.pretrained == str(tmp_path / "start.safetensors")
