"""imgconv.torch, against torchvision."""

import pickle
import warnings

import numpy as np
from common import library, noise
from torch_common import OnGpu, TensorTest, bell, blurred_each, correlated, gradient_of, torch

from imgconv.torch import GaussianBlur, gaussian_blur


def seeded(transform, *inputs):
    torch.manual_seed(5)
    return transform(*inputs)


def drawn(count):
    torch.manual_seed(5)
    return torch.empty(count).uniform_(0.1, 2)


class Blur(TensorTest):
    def test_sizes_and_sigmas_go_across_and_down(self):
        image, kernel = self.rand(2, 3, 20, 24), torch.outer(bell(2, 5), bell(1, 3))
        got = gradient_of(gaussian_blur, image, [7, 11], [1.0, 2.0])
        self.assert_close(got, gradient_of(correlated, image, kernel, "reflect"))

    def test_as_torchvision(self):
        theirs = library("torchvision.transforms.v2.functional").gaussian_blur
        for shape in (3, 20, 24), (2, 1, 20, 24), (2, 3, 5, 20, 24), (0, 3, 20, 24):
            for arguments in (5,), ([3, 9],), (1,), ([1, 5], 2), (3, 10.0), (7, [0.5]), ((9, 5), (0.7, 3)):
                with self.subTest(shape=shape, arguments=arguments), warnings.catch_warnings(action="error"):
                    image = self.rand(*shape)
                    self.assert_close(gaussian_blur(image, *arguments), theirs(image, *arguments))
                    image = self.rand(*shape, dtype=torch.uint8)
                    self.assert_close(
                        gaussian_blur(image, *arguments), theirs(image, *arguments), rtol=0, atol=1
                    )

    def test_booleans_stay_booleans(self):
        theirs = library("torchvision.transforms.v2.functional").gaussian_blur
        image = self.rand(3, 20, 24) > 0.5
        self.assert_equal(gaussian_blur(image, 5), theirs(image, 5))

    def test_wrong_arguments(self):
        image = self.rand(3, 9, 9)
        self.assertRaisesRegex(ValueError, "an int or a sequence of two", gaussian_blur, image, [3])
        for arguments in (4,), (-3,), ([3, 3, 3],), (3, 0), (3, [1, -1]), (3, [1, 2, 3]), (3, float("nan")):
            self.assertRaises(ValueError, gaussian_blur, image, *arguments)
            self.assertRaises(ValueError, GaussianBlur, *arguments)
        self.assertRaises(ValueError, GaussianBlur, 3, (2, 1))
        self.assertRaises(TypeError, gaussian_blur, image, 3, "wide")
        self.assertRaises(TypeError, gaussian_blur, np.ones((3, 9, 9)), 3)
        self.assertRaisesRegex(ValueError, "C, H, W", gaussian_blur, image[0], 3)

    def test_each_image_draws_its_sigma(self):
        images, transform = self.rand(2, 3, 3, 20, 24), pickle.loads(pickle.dumps(GaussianBlur(7)))
        with warnings.catch_warnings(action="error"):
            got = gradient_of(lambda x: seeded(transform, x), images)
        want = gradient_of(
            lambda x: blurred_each(x.flatten(0, 1), drawn(6), 3, "reflect").view(x.shape), images
        )
        self.assert_close(got, want)

    def test_a_sample_is_treated_as_torchvision_treats_it(self):
        v2, kinds = library("torchvision.transforms.v2"), library("torchvision.tv_tensors")
        image, label = self.rand(3, 20, 24), torch.tensor([3])
        mask = kinds.Mask(self.rand(1, 20, 24, dtype=torch.uint8))
        boxes = kinds.BoundingBoxes([[1, 2, 8, 9]], format="XYXY", canvas_size=(20, 24))
        for sample in (
            (image,),
            (mask, image, label),
            ({"label": label, "pair": [kinds.Image(image), kinds.Image(1 - image)], "boxes": boxes}, 7),
            (kinds.Video(self.rand(4, 3, 20, 24)), mask),
        ):
            got, want = (
                torch.utils._pytree.tree_flatten(
                    seeded(v2.Compose([make([5, 9]), v2.RandomHorizontalFlip()]), *sample)
                )
                for make in (GaussianBlur, v2.GaussianBlur)
            )
            self.assertEqual((list(map(type, got[0])), got[1]), (list(map(type, want[0])), want[1]))
            self.assert_close(got[0], want[0])

    def test_each_video_draws_one_sigma(self):
        videos = library("torchvision.tv_tensors").Video(self.rand(2, 3, 1, 20, 24))
        want = blurred_each(videos.flatten(0, 1), drawn(2).repeat_interleave(3), 2, "reflect")
        self.assert_close(seeded(GaussianBlur(5), videos).flatten(0, 1), want)


class BlurOnGpu(OnGpu, Blur):
    pass


class OnHost(TensorTest):
    def test_pil_images(self):
        v2, pil = library("torchvision.transforms.v2"), library("PIL.Image")
        for samples in noise(20, 24), noise(20, 24, 3), noise(20, 24, 4):
            picture = pil.fromarray(samples)
            got, want = (seeded(make(5), picture) for make in (GaussianBlur, v2.GaussianBlur))
            self.assertEqual(got.mode, want.mode)
            np.testing.assert_allclose(np.array(got, int), np.array(want, int), rtol=0, atol=1)
        self.assertRaisesRegex(TypeError, "mode P", gaussian_blur, picture.convert("P"), 3)

    def test_forked_workers_follow_the_seed(self):
        image, transform = self.rand(3, 200, 200, dtype=torch.uint8), GaussianBlur(9)
        torch.set_num_threads(2)  # so that the parent has threads when it forks
        transform(image.expand(8, -1, -1, -1))
        loader = torch.utils.data.DataLoader(
            [image] * 8,
            batch_size=2,
            num_workers=2,
            collate_fn=lambda images: transform(torch.stack(images)),
            multiprocessing_context="fork",
            timeout=60,
        )
        first, second = (torch.cat(seeded(list, loader)) for _ in range(2))
        self.assert_equal(first, second)
        self.assertGreater(len(first.unique(dim=0)), 6)
