"""Shows rankscope's map of ranks over time in ParaView, with axes and a legend.

    paraview --script=THIS_FILE                  or File > Load State
    pvbatch THIS_FILE PICTURE.png [ARRAY]        saves a picture

Keep it in one folder with the export.
"""

import math
import os
import re
import sys
from pathlib import Path

from paraview import simple
from paraview.servermanager import Proxy

EXPORT = b""  # its name when it was written

LEGENDS = {
    "gpu_compute": "GPU compute (share of the time)",
    "copies": "Copies (share of the time)",
    "mpi": "Communication (share of the time)",
    "unrecorded": "Not recorded (share of the time)",
    "idle": "Host code (share of the time)",
    "waiting": "Waiting (share of the time)",
    "blame": "Blame (ranks kept waiting)",
}
WIDTH, HEIGHT = 1.0, 0.6  # of the map, in the view's own units
MOST_WIDTHS_FROM_ZERO = 1000  # further out, single precision garbles the axes
BLACK, WHITE, GREY = [0, 0, 0], [1, 1, 1], [0.7, 0.7, 0.7]


def find_script() -> str:
    """Under --script, ParaView does not say which file it runs, but Linux does."""
    if "__file__" in globals():
        return __file__
    command = Path("/proc/self/cmdline")
    for word in command.read_bytes().split(b"\0") if command.exists() else []:
        if word.endswith(b".py"):
            return os.fsdecode(re.sub(b"^--(script|state)=", b"", word))
    raise FileNotFoundError("open this file with File > Load State, or with paraview --state")


def find_export() -> str:
    """By this file's name, in case both were renamed; else by its first name."""
    script = Path(find_script()).absolute()
    paths = [script.with_suffix(""), script.with_name(os.fsdecode(EXPORT))]
    for path in paths:
        if path.is_file():
            return str(path)
    raise FileNotFoundError(f"{paths[1]} is missing; keep the export beside this script")


def ticks(low: float, high: float, least_step: float = 0) -> tuple[list[float], int]:
    """Round numbers in the range, and the decimals that tell them apart."""
    rough = max((high - low) / 8, least_step)
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * each for each in (1, 2, 5, 10) if power * each >= rough)
    numbers = range(math.ceil(low / step), math.floor(high / step) + 1)
    return [number * step for number in numbers], max(0, -math.floor(math.log10(step)))


def label_axis(axes: Proxy, letter: str, title: str, labels: list[float], decimals: int) -> None:
    settings = {"Title": title, "TitleColor": BLACK, "TitleFontSize": 18}
    settings |= {"LabelColor": BLACK, "LabelFontSize": 15}
    settings |= {"AxisUseCustomLabels": 1, "AxisLabels": labels}
    settings |= {"AxisNotation": "Fixed", "AxisPrecision": decimals}
    for name, value in settings.items():
        setattr(axes, letter + name, value)


def show_map(export: Proxy, view: Proxy) -> Proxy:
    """In seconds and ranks, with each rank's row centred on its number."""
    start, end, _, top = export.GetDataInformation().GetBounds()[:4]
    ranks = export.CellData["rank"].GetRange()[1] + 1
    origin = start if start > MOST_WIDTHS_FROM_ZERO * (end - start) else 0
    start, end = start - origin, end - origin
    display, axes = simple.Show(export, view), view.AxesGrid
    display.Ambient, display.Diffuse = 1, 0  # so that the colours are the legend's
    axes.DataScale = scale = [WIDTH / (end - start), HEIGHT / ranks, 1]
    display.Scale = [scale[0], HEIGHT / top, 1]
    display.Position = [-origin * scale[0], -0.5 * scale[1], 0]
    axes.Visibility, axes.GridColor = 1, BLACK
    axes.AxesToLabel = 0b11  # the left and the lower edge
    title = f"Time (s), from {origin:.12g} s" if origin else "Time (s)"
    label_axis(axes, "X", title, *ticks(start, end))
    label_axis(axes, "Y", "Rank    ", *ticks(0, ranks - 1, least_step=1))

    x, y = start * scale[0] + 0.56 * WIDTH, 0.47 * HEIGHT - 0.5 * scale[1]
    view.CameraFocalPoint, view.CameraPosition = [x, y, 0], [x, y, 3]
    view.CameraViewUp = [0, 1, 0]
    view.CameraParallelScale = max(0.7 * HEIGHT, 0.72 * WIDTH * view.ViewSize[1] / view.ViewSize[0])
    return display


def prepare_legend(export: Proxy, view: Proxy, array: str) -> None:
    colours = simple.GetColorTransferFunction(array)
    most = export.CellData[array].GetRange()[1]
    colours.RescaleTransferFunction(0, most if most > 0 else 1)
    colours.AutomaticRescaleRangeMode, colours.NanColor = "Never", GREY
    legend = simple.GetScalarBar(colours, view)
    legend.Title, legend.ComponentTitle = LEGENDS[array], ""
    legend.TitleColor = legend.LabelColor = BLACK
    legend.RangeLabelFormat = "%.3g"
    legend.WindowLocation, legend.Position = "Any Location", [0.88, 0.2]
    legend.ScalarBarLength, legend.Visibility = 0.6, 0


def show(view: Proxy, array: str) -> None:
    export = simple.VTKHDFReader(FileName=[find_export()], registrationName="rankscope")
    export.UpdatePipeline()
    arrays = [name for name in LEGENDS if name in export.CellData.keys()]  # noqa: SIM118
    array = array or ("gpu_compute" if export.CellData["gpu_compute"].GetRange()[1] else "mpi")
    if array not in arrays:
        raise ValueError(f"'{array}' is none of the arrays: {', '.join(arrays)}")
    view.InteractionMode, view.CameraParallelProjection = "2D", 1
    view.UseColorPaletteForBackground, view.Background = 0, WHITE
    view.OrientationAxesVisibility = 0
    simple.Render(view)  # the first one resets the camera
    display = show_map(export, view)
    simple.ColorBy(display, ("CELLS", array))
    for each in arrays:
        prepare_legend(export, view, each)
    display.SetScalarBarVisibility(view, True)
    simple.Render(view)


def main(picture: str = "", array: str = "") -> None:
    view = simple.GetActiveViewOrCreate("RenderView")
    if picture:
        view.ViewSize = [1200, 700]
    show(view, array)
    if picture:
        simple.SaveScreenshot(picture, view)


main(*sys.argv[1:])
