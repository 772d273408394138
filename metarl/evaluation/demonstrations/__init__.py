"""An expert's episodes, from a file of metarl's or another library's. Nothing is unpickled."""
