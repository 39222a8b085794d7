import torch

from interp.integrations.subject import Subject
from interp.interventions import AddKeepingNorm, Edit, Step, random_control
from tests import tiny


def test_the_digest_of_a_control_covers_every_number_of_the_edit_that_it_follows(llama):
    def digest(middle):
        vector = tiny.unit(0, 2048).index_fill(0, torch.tensor([1000]), middle)
        control = random_control(Edit({0: Step(AddKeepingNorm(vector))}))
        return Subject(llama, control).describe()["edit_digest"]

    assert digest(0.0) == digest(0.0) != digest(1.0)
