"""pvbatch view_in_paraview.py FILE...: saves what ParaView reads as FILE.json, and how it shows it
on opening as FILE.png. An export's script is run instead, and its labels are saved."""

import json
import runpy
import sys

from paraview import simple


def read_and_show(path):
    by_ending = path.endswith(".hdf")
    source = simple.OpenDataFile(path) if by_ending else simple.VTKHDFReader(FileName=[path])
    grid = simple.servermanager.Fetch(source)
    cells, data = range(grid.GetNumberOfCells()), grid.GetCellData()
    arrays = [data.GetArray(i) for i in range(data.GetNumberOfArrays())]
    seen = {array.GetName(): [array.GetValue(cell) for cell in cells] for array in arrays}
    seen["bounds"] = [grid.GetCell(cell).GetBounds() for cell in cells]

    view = simple.CreateRenderView(ViewSize=[800, 500], OrientationAxesVisibility=0)
    simple.ColorBy(simple.Show(source, view), ("CELLS", "gpu_compute"))
    simple.ResetCamera(view)
    simple.SaveScreenshot(f"{path}.png", view)
    return seen


def run_script(path):
    view = simple.CreateRenderView()
    sys.argv = [path, f"{path}.png"]
    runpy.run_path(path)
    axes, display = view.AxesGrid, simple.GetDisplayProperties()
    legend = simple.GetScalarBar(display.LookupTable, view)
    bounds = simple.GetActiveSource().GetDataInformation().GetBounds()
    places = [bounds[i] * display.Scale[i // 2] + display.Position[i // 2] for i in range(4)]
    return {
        "titles": [each.strip() for each in (axes.XTitle, axes.YTitle) if axes.Visibility],
        "legend": legend.Title if legend.Visibility else None,
        "ticks": [list(axes.XAxisLabels), list(axes.YAxisLabels)],
        "extent": [place / axes.DataScale[i // 2] for i, place in enumerate(places)],
    }


for path in sys.argv[1:]:
    seen = run_script(path) if path.endswith(".py") else read_and_show(path)
    with open(f"{path}.json", "w") as file:
        json.dump(seen, file)
