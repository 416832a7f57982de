"""The part of Correct lines that trains the network on the chosen layer."""

from napari_pamreg.core.lines.settings import LineTrainingSettings
from napari_pamreg.core.lines.training.api import Training, train_lines
from napari_pamreg.core.progress import Progress
from napari_pamreg.widgets.common.dialogs import ask_save
from napari_pamreg.widgets.common.forms import Form
from napari_pamreg.widgets.common.job import JobPanel
from napari_pamreg.widgets.common.parts import Fold
from napari_pamreg.widgets.common.plots import Plot

INHERITED = ("lines", "mirrored", "device")  # from the settings of the correction


class TrainingFold(Fold):
    def __init__(self, panel: JobPanel) -> None:
        form, loss = Form(LineTrainingSettings), Plot("Loss by step", "It should fall, and then level out.")
        hint = "Learn this scanner from the layer's raw frames, save the weights, and use them."
        button = panel.button("Train…", hint, self.train, lambda: panel.source)
        rare = Fold("More training settings", form.other_rows("axes", "method", "steps", *INHERITED))
        super().__init__("Train on this layer", form.rows("method", "steps"), rare, button, loss)
        self.panel, self.form, self.loss = panel, form, loss
        self._losses: list[float] = []  # appended to by the worker
        loss.hide()
        panel.jobs.progressed.connect(self._plot)

    def train(self) -> None:
        source, inherited = self.panel.source, self.panel.form.controls
        assert source
        options = self.form.value().model_dump() | {name: inherited[name].value for name in INHERITED}
        if not (path := ask_save(self, "Save the trained weights", "weights.safetensors")):
            return
        losses = self._losses = []

        def work(progress: Progress) -> Training:
            return train_lines(
                source.stack,
                path,
                progress=progress,
                on_loss=lambda step, loss: losses.append(loss),
                **options,
            )

        def done(training: Training) -> None:
            self._losses = training.losses
            self._plot()
            self.panel.form.set({"method": options["method"], "weights": training.weights})
            self.panel.say(f"{training.summary()} The new weights are now in use.")

        self.loss.draw({})
        self.loss.show()
        self.panel.start(work, done, source.layers)

    def _plot(self) -> None:
        if len(self._losses) != len(self.loss.curves.get("", ())):
            self.loss.draw({"": self._losses.copy()})
