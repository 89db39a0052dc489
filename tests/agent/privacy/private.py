from tests.agent.learning.studies import study


def private(level="patient", epsilon=8.0, task="single-label", privacy=(), **options):
    plain = study(**options)
    keys = {"privacy": {"level": level, "epsilon": epsilon, **dict(privacy)}, "task": task}
    return type(plain)(**plain.model_dump() | keys)
