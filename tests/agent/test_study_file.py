import pytest

from peerward_agent.recipes import STANDARD, recipe_names, with_recipe
from peerward_agent.study_file import example_study_file, read_study_file
from peerward_protocol.errors import InputError
from peerward_protocol.settings import StudySettings

LEAST = 'name = "pneumonia"\nclasses = ["normal", "bacterial", "viral"]\n'
BARE = StudySettings(name="pneumonia", classes=("normal", "bacterial", "viral"))
PRIVATE = '[privacy]\nlevel = "patient"\nepsilon = 3\n'
DEFAULTS = StudySettings(**with_recipe({"name": BARE.name, "classes": BARE.classes}))


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "study.toml").write_bytes(text.encode(encoding))
        return read_study_file(tmp_path / "study.toml")

    return read


def test_the_printed_example_is_the_defaults_and_its_commented_keys_are_valid(read):
    assert read(example_study_file()) == read(LEAST) == DEFAULTS
    assert read(example_study_file().replace("# quorum =", "quorum =")).exchange.quorum == 2


@pytest.mark.parametrize("recipe", recipe_names())
def test_the_printed_example_of_a_recipe_is_that_recipe(read, recipe):
    printed, named = read(example_study_file(recipe)), read(LEAST + f'recipe = "{recipe}"')
    assert printed.recipe == recipe
    assert printed.model_copy(update={"name": BARE.name, "classes": BARE.classes}) == named


def test_a_key_overrides_its_recipe_and_leaves_the_rest_of_the_table(read):
    settings = read(LEAST + 'recipe = "ct-vgg16"\n[training]\nrounds = 2')
    assert settings.classes == BARE.classes
    assert (settings.training.rounds, settings.training.local_epochs) == (2, 15)


@pytest.mark.parametrize(
    ("model", "recipe", "train"),
    [
        ("", STANDARD, "head"),
        ("pretrained = true\nimage_size = 280", STANDARD, "head"),
        ('backbone = "resnet18.a1_in1k"', None, "all"),
        ("pretrained = false", None, "all"),
        ('train = "lora"', None, "lora"),
    ],
)
def test_the_standard_recipe_is_only_for_its_own_frozen_backbone(read, model, recipe, train):
    settings = read(f"{LEAST}[model]\n{model}")
    assert (settings.recipe, settings.model.train) == (recipe, train)
    assert (settings.head == BARE.head and settings.training == BARE.training) == (recipe is None)


def test_tables_whose_keys_are_all_commented_out_change_nothing(read):
    assert read(LEAST + "[exchange]\n# quorum = 2\n[privacy]\n# epsilon = 8.0\n") == DEFAULTS


def test_a_file_from_notepad_reads_the_same(read):
    assert read(LEAST.replace("\n", "\r\n"), "utf-8-sig") == DEFAULTS
    assert read(LEAST, "utf-16") == DEFAULTS, "as Windows PowerShell redirects"
    with pytest.raises(InputError, match="UTF-8"):
        read(f"# H\N{LATIN SMALL LETTER O WITH CIRCUMFLEX}pital\n{LEAST}", "cp1252")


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
        (LEAST + 'recipe = "six-diseases"\n' + PRIVATE, "cannot go with training.smote"),
        (LEAST + 'recipe = "six-diseases"\n' + PRIVATE, "withholds validation scores"),
        (LEAST + 'recipe = "six-diseases"\n' + PRIVATE, "withholds training times"),
        (LEAST + 'recipe = "p2p-vit"\n' + PRIVATE, "batch norm on the hidden layer"),
        (LEAST + 'recipe = "ct-vgg16"\n[privacy]\nlevel = "site"', "needs an epsilon"),
        (LEAST + 'recipe = "ct-prognosis"\n[training]\nouter_momentum = 0.5', "later sums"),
        (LEAST + 'recipe = "p2p-vit"\n[privacy]\nsecure_aggregation = true', "neighbours = 1.0"),
        (LEAST + PRIVATE + "delta = 0.5", "privacy.delta = 0.5"),
        (LEAST + PRIVATE + "colluders = 2", "colluders has no effect"),
        (LEAST + "[privacy]\nepsilon = 8", "protect nothing without level"),
        (LEAST + "task\xa0= 1", r"reads 'task\xa0= 1'"),
        (LEAST + "[model]\nimage_size = 64\nimage_size = 96", "image_size"),
        (LEAST + 'recipe = "p2pvit"', 'Did you mean "p2p-vit"?'),
        (LEAST + "recipe = 3", "recipe = 3"),
        (LEAST + "model = 3", "model = 3"),
        (LEAST + 'recipe = "six-diseases"\n[model]\ntrain = "all"', "or smote = false"),
        (LEAST + 'recipe = "six-diseases"\ntask = "multi-label"', "one class an image"),
        (LEAST + 'recipe = "p2p-vit"\n[head]\nhidden = 0', "needs a hidden layer"),
        (LEAST + "[model]\nlora_rank = 4", 'unless model.train = "lora"'),
        (LEAST + "[training]\nouter_momentum = 1", "training.outer_momentum = 1"),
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
