"""A recipe on a cluster."""

from recipes.project import Project


def test_a_recipe_gives_the_files_of_local_steps(small_cluster, tmp_path):
    project = Project(tmp_path / "project", tags=("a", "b"))
    project.run(ray=small_cluster.address)
    assert project.output() == project.expected()
