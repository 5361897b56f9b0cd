import numpy as np

from srf_studio.core.masks import MaskLayer
from srf_studio.pipeline.node import create_node


def test_image_specific_parameters_are_reset_also_in_nested_settings():
    mask = MaskLayer.from_array(np.eye(4, dtype=bool))
    node = create_node(
        "remove_defects",
        {
            "sensitivity": 0.7,
            "infrared": np.ones((4, 4)),
            "edited_masks": [((), mask)],
            "inpaint": {"seed": 3, "source": mask, "lines": [[(0, 0), (3, 3)]]},
        },
    )
    expected = create_node("remove_defects", {"sensitivity": 0.7, "inpaint": {"seed": 3}})
    assert node.reset_image_specific_parameters() == expected
    assert node.parameters.reset_fields("step") == node.parameters.with_changes(edited_masks=())
