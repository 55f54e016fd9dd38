"""What torch.load(weights_only=True) takes back, a job's progress does too."""

import argparse

import pytest
import torch

from meshwright.parallel._checkpoint.plain_values import pack, unpack


def read(packed):
    return unpack(bytes(packed[0].tolist()), [tensor.clone() for tensor in packed[1:]])


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr, torch.sparse_csc])
def test_a_sparse_tensor_keeps_its_values_and_layout(layout):
    dense = torch.tensor([[0.0, 2.0, 0.0], [3.0, 0.0, 4.0]])
    tensor, its_layout = read(pack([dense.to_sparse(layout=layout), layout]))
    assert tensor.layout == its_layout == layout
    assert torch.equal(tensor.to_dense(), dense)


def test_an_object_needs_its_class_to_be_allowed_at_both_ends():
    options = argparse.Namespace(lr=0.1, betas=(0.9, 0.95))
    with pytest.raises(ValueError, match="only a pickle"):
        pack(options)
    with torch.serialization.safe_globals([argparse.Namespace]):
        packed = pack(options)
        assert read(packed) == options
    with pytest.raises(ValueError, match="add_safe_globals"):
        read(packed)
